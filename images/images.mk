# docs/images.md describes these targets. BASE_IMAGE=... picks the base.

IMAGES := node relay
BUILD_IMAGES = BIN=$(BIN) bash images/build.sh

.PHONY: images base-image loadtest-image example-image measure-images

images:
	@$(BUILD_IMAGES) $(IMAGES)

base-image:
	@$(BUILD_IMAGES) base

loadtest-image:
	@$(BUILD_IMAGES) loadtest

example-image:
	@$(BUILD_IMAGES) node time-server

measure-images: $(READY) example-image
	@$(BIN)/python images/measure.py
