"""Follow a module's statements in the order in which they would run, and note its imports and calls."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass

from onnxlint.source.values import (
    Call,
    Either,
    Entries,
    Function,
    Imported,
    Items,
    Known,
    Literal,
    alternatives,
    either,
    strings,
)

ANY_MODULE = "*"
"""Stands for a module whose name is computed."""

_MAX_CALL_DEPTH = 6
_MAX_VISITS = 8  # of one function; calls that fan out would otherwise take exponential time
_MAX_ITEMS = 200
_MAX_TEXT = 1000
_IMPORTERS = ("importlib.import_module", "__import__")
_READ_ONLY = ("print", "len", "str", "repr", "isinstance", "index", "count", "get", "items", "keys", "join")


@dataclass(frozen=True)
class Import:
    module: str
    line: int


Event = Import | Call


class Unparsed(ast.stmt):
    """Stands for code that does not parse. It may have changed whatever it names."""

    _fields = ("names",)
    names: list[ast.Name]

    def __init__(self, names: list[ast.Name]) -> None:
        super().__init__()
        self.names = names


def trace(tree: ast.Module) -> list[Event]:
    tracer = _Tracer()
    tracer.block(tree.body)
    # What the module does not call itself runs later, for whoever imports it.
    for function in tracer.functions:
        if function.definition not in tracer.visits:
            tracer.run += 1
            _let_escape(tracer.enter(function, None))
    return tracer.events


class _Tracer:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.functions: list[Function] = []
        self.visits: dict[ast.AST, int] = {}
        self._names: list[dict[str, Known]] = [{}]
        self._returned: list[list[Known]] = []
        self._is_conditional = False
        self.run = 0

    def block(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def enter(self, function: Function, call: Call | None) -> Known:
        definition = function.definition
        self.visits[definition] = self.visits.get(definition, 0) + 1
        if len(self._returned) >= _MAX_CALL_DEPTH or self.visits[definition] > _MAX_VISITS:
            return None
        outer, spec = self._names, definition.args
        self._names = [{}, *function.names]
        positional = [*spec.posonlyargs, *spec.args]
        defaults = dict(zip(positional[::-1], spec.defaults[::-1], strict=False))
        defaults |= {name: tree for name, tree in zip(spec.kwonlyargs, spec.kw_defaults, strict=True) if tree}
        local = {name.arg: self._value(defaults.get(name)) for name in (*positional, *spec.kwonlyargs)}
        if call:
            local = dict.fromkeys(local) if call.has_unseen_arguments else local
            local |= (
                dict(zip((name.arg for name in positional), call.arguments, strict=False)) | call.keywords
            )
        self._names[0] |= local | {name.arg: None for name in (spec.vararg, spec.kwarg) if name}
        self._returned.append([])
        self.block(definition.body)
        self._names = outer
        return either(*returned) if (returned := self._returned.pop()) else None

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Import(names=aliases):
                for alias in aliases:
                    self.events.append(Import(alias.name, statement.lineno))
                    root = alias.name.partition(".")[0]
                    self._names[0][alias.asname or root] = Imported(alias.name if alias.asname else root)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                for alias in aliases:
                    name = "." * level + f"{module or ''}.{alias.name}"
                    self.events.append(Import(name, statement.lineno))
                    self._names[0][alias.asname or alias.name] = Imported(name)
            case ast.Assign(targets=targets, value=tree):
                value = self._value(tree)
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as tree):
                self._assign(target, self._value(tree))
            case ast.AugAssign(target=target, op=op, value=tree):
                self._assign(target, self._value(ast.BinOp(target, op, tree)))
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._names[0][statement.name] = function = Function(statement, self._names)
                self.functions.append(function)
            case ast.ClassDef(name=name, body=body):
                self._class(name, body)
            case ast.Return(value=tree) if self._returned:
                self._returned[-1].append(self._value(tree))
            case ast.If(test=test, body=body, orelse=orelse) | ast.While(test=test, body=body, orelse=orelse):
                self._value(test)
                never = ast.unparse(test).endswith("TYPE_CHECKING")
                self._branches([orelse] if never else [body, orelse])
            case ast.For(target=target, iter=tree, body=body, orelse=orelse):
                source = self._value(tree)
                self._assign(
                    target, either(*source.items) if isinstance(source, Items) and source.items else None
                )
                self._branches([body, orelse])
            case ast.Try() | ast.TryStar():
                self.block([*statement.body, *statement.orelse])
                self._branches([[], *(handler.body for handler in statement.handlers)])
                self.block(statement.finalbody)
            case ast.Match(cases=cases):
                self._branches([[], *(case.body for case in cases)])
            case ast.Delete(targets=targets):
                for target in targets:
                    self._assign(target, None)
            case Unparsed():
                for word in statement.names:
                    if not isinstance(value := self._value(word), Imported):
                        _let_escape(value)
                        self._assign(word, None)
            case _:
                self._visit_parts(statement)

    def _visit_parts(self, tree: ast.AST) -> None:
        for part in ast.iter_child_nodes(tree):
            if isinstance(part, ast.stmt):
                self._statement(part)
            elif isinstance(part, ast.expr):
                self._value(part)
            else:
                self._visit_parts(part)

    def _class(self, name: str, body: list[ast.stmt]) -> None:
        outer, first = self._names, len(self.functions)
        self._names = [{}, *outer]
        self.block(body)
        members = {key: value for key, value in self._names[0].items() if not isinstance(value, Function)}
        self._names = outer
        for owner in ("self", "cls", name):
            outer[0] |= {f"{owner}.{key}": value for key, value in members.items()}
        self.functions[first:] = [Function(method.definition, outer) for method in self.functions[first:]]

    def _branches(self, branches: list[list[ast.stmt]]) -> None:
        local, before, ends = self._names[0], dict(self._names[0]), []
        was_conditional, self._is_conditional = self._is_conditional, True
        for branch in branches:
            self.block(branch)
            ends.append(dict(local))
            local.clear()
            local |= before
        self._is_conditional = was_conditional
        for name in set().union(*ends):
            options = [end[name] for end in ends if name in end]
            # `except ImportError: ort = None` does not make the module unknown where it is used.
            modules = [option for option in options if isinstance(option, Imported)]
            local[name] = modules[0] if modules else either(*options)

    def _assign(self, target: ast.expr, value: Known) -> None:
        match target:
            case ast.Name(id=name):
                self._names[0][name] = value
            case ast.Attribute(value=ast.Name(id="self"), attr=name):
                self._names[-1][f"self.{name}"] = value  # other methods see it
                _let_escape(value if isinstance(value, Call) else None)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                items: list[Known] = [None] * len(parts)
                if isinstance(value, Items) and value.is_exact and len(value.items) == len(parts):
                    items = value.items
                for part, item in zip(parts, items, strict=False):
                    self._assign(part, item)
            case ast.Subscript(value=tree, slice=index):
                container, key = self._value(tree), self._value(index)
                if isinstance(container, Entries) and isinstance(key, Literal):
                    kept = [entry for entry in container.entries if entry[0].value != key.value]
                    container.entries[:] = [*kept, (key, value)]
                else:
                    _let_escape(container)

    def _value(self, tree: ast.expr | None) -> Known:
        match tree:
            case None | ast.Lambda():
                return None
            case ast.Constant(value=constant):
                return Literal(constant, tree)
            case ast.Name(id=name):
                return next((names[name] for names in self._names if name in names), Imported(name))
            case ast.Attribute(value=base, attr=name):
                key = f"{base.id}.{name}" if isinstance(base, ast.Name) else ""
                if holder := next((names for names in self._names if key in names), None):
                    return holder[key]
                owner = self._value(base)
                return Imported(f"{owner.name}.{name}") if isinstance(owner, Imported) else None
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return _joined([self._items_of(part) for part in parts])
            case ast.Dict(keys=keys, values=parts):
                pairs = [(self._value(key), self._value(part)) for key, part in zip(keys, parts, strict=True)]
                return Entries([(key, value) for key, value in pairs if isinstance(key, Literal)])
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return _sum(self._value(left), self._value(right), tree)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                self._value(test)
                return either(self._value(body), self._value(orelse))
            case ast.BoolOp(values=parts):
                return either(*map(self._value, parts))
            case ast.NamedExpr(target=target, value=part):
                self._assign(target, value := self._value(part))
                return value
            case ast.Call():
                return self._call(tree)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._names = [{}, *self._names]
                for loop in tree.generators:
                    self._assign(loop.target, None)
                self._visit_parts(tree)
                self._names = self._names[1:]
                return None
        self._visit_parts(tree)
        return None

    def _items_of(self, element: ast.expr) -> Known:
        """What one element of a list display adds to the list."""
        if isinstance(element, ast.Starred):
            return self._value(element.value)
        return Items([self._value(element)])

    def _call(self, tree: ast.Call) -> Known:
        method = ""
        owner: Known = None
        callee: Known
        if isinstance(tree.func, ast.Attribute):
            method, owner = tree.func.attr, self._value(tree.func.value)
            callee = Imported(f"{owner.name}.{method}") if isinstance(owner, Imported) else None
        else:
            callee = self._value(tree.func)
        call = Call(callee.name if isinstance(callee, Imported) else method, tree, run=self.run)
        self._add_arguments(call)
        if isinstance(callee, Function):
            return self.enter(callee, call)
        if call.name in ("list", "tuple") and len(call.arguments) == 1:
            return _joined(call.arguments)
        if call.name in _IMPORTERS:
            modules = [str(literal.value) for literal in strings(call.argument(0, "name"))]
            self.events += [Import(module, tree.lineno) for module in modules or [ANY_MODULE]]
            return Imported(modules[0]) if len(modules) == 1 and call.name != "__import__" else None
        if isinstance(owner, Items | Entries | Either):
            self._mutate(owner, call)
            return None
        call.receiver = owner if isinstance(owner, Call) else None
        self.events.append(call)
        if call.name not in _READ_ONLY and not call.name.startswith("onnxruntime."):
            for value in (*call.arguments, *call.keywords.values()):
                if isinstance(value, Items) and method != "set_providers":
                    value.is_exact = False  # unseen code may add to it
                elif isinstance(value, Call):
                    value.has_escaped = True
        return call

    def _add_arguments(self, call: Call) -> None:
        for part in call.at.args:
            value = self._value(part)
            if isinstance(part, ast.Starred):
                call.has_unseen_arguments = True
            if not call.has_unseen_arguments:
                call.arguments.append(value)
        for keyword in call.at.keywords:
            value = self._value(keyword.value)
            if keyword.arg:
                call.keywords[keyword.arg] = value
                continue
            call.has_unseen_arguments = True
            if isinstance(value, Entries):
                call.keywords |= {str(key.value): entry for key, entry in value.entries}

    def _mutate(self, owner: Known, call: Call) -> None:
        adds_items = call.name in ("append", "insert", "extend") and call.arguments
        for container in alternatives(owner):
            if adds_items and isinstance(container, Items):
                self._add_items(container, call)
            elif call.name not in _READ_ONLY:
                _let_escape(container)

    def _add_items(self, container: Items, call: Call) -> None:
        added = _joined(call.arguments if call.name == "extend" else [Items(call.arguments[-1:])])
        position = call.arguments[0] if call.name == "insert" else None
        at = 0 if isinstance(position, Literal) and position.value == 0 else len(container.items)
        room = max(_MAX_ITEMS - len(container.items), 0)
        container.items[at:at] = added.items[:room]
        is_in_order = at == 0 or position is None
        if self._is_conditional or not added.is_exact or not is_in_order:
            container.is_exact = False


def _let_escape(value: Known) -> None:
    """Forget what is known of a value that may have changed in ways not followed here."""
    for option in alternatives(value):
        if isinstance(option, Items):
            option.items, option.is_exact = [], False
        elif isinstance(option, Entries):
            option.entries = []
        elif isinstance(option, Call):
            option.has_escaped = True


def _joined(parts: Iterable[Known]) -> Items:
    joined = Items([])
    for part in parts:
        joined.is_exact &= isinstance(part, Items) and part.is_exact
        for option in alternatives(part):
            if isinstance(option, Items):
                joined.items += option.items
    return joined if len(joined.items) <= _MAX_ITEMS else Items([], is_exact=False)


def _sum(left: Known, right: Known, tree: ast.expr) -> Known:
    if isinstance(left, Literal) and isinstance(right, Literal):
        text = f"{left.value}{right.value}"
        if not isinstance(left.value, str) or not isinstance(right.value, str) or len(text) >= _MAX_TEXT:
            return None
        return Literal(text, tree if hasattr(tree, "lineno") else right.at)
    is_list = any(isinstance(option, Items) for option in alternatives(Either((left, right))))
    return _joined([left, right]) if is_list else None
