"""One tool's request and response, with a name for every type that needs a declaration."""

from collections import Counter, deque
from collections.abc import Iterable

from netmesh.contracts.tool import MAX_DEPTH, ContractError
from netmesh.typegen.compare import compare
from netmesh.typegen.names import Pool, ToolNames, pascal
from netmesh.typegen.reader import read_schema
from netmesh.typegen.shapes import ANY, NEVER, Option, Shape
from netmesh.typegen.snapshot import Descriptor

MAX_TYPES = 1000
MAX_PROPERTIES = 10_000
MAX_RECURSIVE = 200
"""Pydantic takes quadratic time, and stack, to import models that refer to each other."""


class Contract:
    """A named `Option` is a class or an interface, and a named `Shape` is an alias."""

    def __init__(self, tool: Descriptor, names: ToolNames, pool: Pool) -> None:
        """`pool` has the names of the request and the response set aside."""
        if tool.input_schema is None:
            raise ContractError("it has no input schema")
        self.tool = tool
        self.module, self.stem = names
        self.request, self.response = f"{names.stem}Request", f"{names.stem}Response"
        self.pool = pool
        self.names: dict[Shape | Option, str] = {}
        self.declared: dict[str, Shape | Option] = {}
        self.unchecked: set[str] = set()
        """The keywords that its types do not express."""
        self._labelled: dict[str, Shape | Option] = {}
        self._properties = 0
        request = read_schema(tool.input_schema, is_input=True)
        # Even a request without properties is a class, so that every request is built alike.
        if request.options[0] in ANY.options:
            request = Shape([Option("object")])
        self._declare(request, self.request, is_class=True)
        output = tool.output_schema
        self._declare(ANY if output is None else read_schema(output, is_input=False), self.response)

    def _declare(self, root: Shape, name: str, *, is_class: bool = False) -> None:
        if len(root.options) == 1 and (is_class or _is_class(root.options[0])):
            self._name(root.options[0], name)
        else:
            self._name(Shape(root.options) if root in (ANY, NEVER) else root, name)
        uses = _count_uses(root)
        _check_nesting(uses)
        waiting, seen = deque([(root, name)]), {ANY, NEVER}
        while waiting:
            shape, hint = waiting.popleft()
            if shape in seen:
                continue
            seen.add(shape)
            classes = [o for o in shape.options if _is_class(o) or (is_class and shape is root)]
            is_lone_class = len(shape.options) == len(classes) == 1
            is_shared = shape.label or uses[shape] > 1
            if is_shared and not is_lone_class and shape not in self.names:
                if not self._declare_new(shape, hint):
                    continue
                hint = self.names[shape]
            for option in shape.options:
                self.unchecked.update(option.unchecked)
                if option in classes and option not in self.names:
                    is_nested = len(classes) > 1 or hint in self.declared
                    wanted = f"{hint}Option{classes.index(option) + 1}" if is_nested else hint
                    if not self._declare_new(option, wanted):
                        continue
                elif option in self.names and not (shape is root and is_lone_class):
                    continue
                prefix = self.names.get(option, hint)
                waiting += [(child, prefix + pascal(word)) for word, child in option.children()]

    def _declare_new(self, node: Shape | Option, hint: str) -> bool:
        """False if the request has the same definition, whose name it then shares."""
        twin = self._labelled.setdefault(node.label, node) if node.label else node
        if twin is not node and not compare(_as_shape(twin), _as_shape(node)):
            self.names[node] = self.names[twin]
            return False
        wanted = self.stem + pascal(node.label) if node.label and twin is node else hint
        self._name(node, self.pool.take(wanted))
        return True

    def _name(self, node: Shape | Option, name: str) -> None:
        self.names[node], self.declared[name] = name, node
        self._properties += len(node.properties) if isinstance(node, Option) else 0
        self.check_size(len(self.declared))

    def check_size(self, types: int) -> None:
        if types > MAX_TYPES or self._properties > MAX_PROPERTIES:
            raise ContractError(
                f"it has more than {MAX_TYPES:,} types or {MAX_PROPERTIES:,} properties"
            )


def _is_class(option: Option) -> bool:
    return option.kind == "object" and bool(option.properties or option.items is NEVER)


def _as_shape(node: Shape | Option) -> Shape:
    return node if isinstance(node, Shape) else Shape([node])


def _check_nesting(shapes: Iterable[Shape]) -> None:
    """Peel the graph from the leaves, then from the root. What is left is recursive."""
    inner = {s: {c for o in s.options for _, c in o.children() if c is not ANY} for s in shapes}
    outer: dict[Shape, set[Shape]] = {shape: set() for shape in inner}
    for shape, children in inner.items():
        for child in children:
            outer[child].add(shape)
    left, depth = set(inner), 0
    for near, far in ((inner, outer), (outer, inner)):
        while layer := {shape for shape in left if not near[shape]}:
            if (depth := depth + 1) > MAX_DEPTH:
                raise ContractError(f"its types nest deeper than {MAX_DEPTH} levels")
            left -= layer
            for shape in layer:
                for other in far[shape]:
                    near[other].remove(shape)
    if len(left) > MAX_RECURSIVE:
        raise ContractError(f"more than {MAX_RECURSIVE} of its types refer to each other")


def _count_uses(root: Shape) -> Counter[Shape]:
    """How often each shape would be written out, if classes and repeated shapes had names."""
    uses, classes, waiting = Counter([root]), set(), [root]
    while waiting:
        for option in waiting.pop().options:
            if option in classes:
                continue
            if _is_class(option):
                classes.add(option)
            for _, child in option.children():
                uses[child] += 1
                if uses[child] == 1:
                    waiting.append(child)
    return uses
