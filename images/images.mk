# docs/images.md describes these targets. BASE_IMAGE=... picks the base.

IMAGES := node relay genesis-authority anchor
BUILD_IMAGES = BIN=$(BIN) bash images/build.sh

.PHONY: images base-image postgres-image loadtest-image example-image measure-images

images:
	@$(BUILD_IMAGES) $(IMAGES)

base-image:
	@$(BUILD_IMAGES) base

postgres-image:
	@$(BUILD_IMAGES) postgres

loadtest-image:
	@$(BUILD_IMAGES) loadtest

example-image:
	@$(BUILD_IMAGES) node time-server

measure-images: $(READY) example-image
	@$(BIN)/python images/measure.py
