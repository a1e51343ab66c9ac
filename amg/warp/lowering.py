"""Specialise a kernel into one flat function that Numba and CuPy both accept.

Whatever is known at compile time is evaluated here: constants, `None`, dtypes, the fields and
methods of NamedTuples. Helper functions and generators are inlined. Numbers assigned to an
UPPERCASE name stay constants; other names become variables.

A helper returns once, outside any run-time branch or loop. One that is called in a `while` test,
after `and` or `or`, or inside a conditional expression must be a single `return`.
"""

import ast
import builtins
import functools
import inspect
import itertools
import operator
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from amg.warp import language
from amg.warp.symbols import Symbol, is_dynamic, is_number, rebuild, text

_OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.Pow: ("**", operator.pow),
    ast.FloorDiv: ("quotient", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
    ast.USub: ("-", operator.neg),
    ast.Not: ("not ", operator.not_),
}


@functools.cache
def _parse(function: FunctionType) -> tuple[list[ast.stmt], set[str]]:
    """A function's statements, and the names that it assigns."""
    (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    assert isinstance(tree, ast.FunctionDef)
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return tree.body[ast.get_docstring(tree) is not None :], assigned


@dataclass
class _Frame:
    """One inlined call."""

    function: FunctionType
    depth: int
    on_yield: Callable[[Any], None] | None
    names: dict[str, Any] = field(default_factory=dict)
    returned: bool = False
    result: Any = None


class Lowering:
    """`known` gives the primitives that are constants on this back end, and `choice` its way to
    write a conditional expression. `times` is its word or sign for a product."""

    def __init__(
        self, known: Mapping[Callable[..., Any], Any], choice: str, times: str = "*"
    ) -> None:
        self.known = known
        self.choice = choice
        self.times = times
        self.lines: list[str] = []
        self.inlined: set[Callable[..., Any]] = set()
        self._depth = 1
        self._serial = itertools.count()

    def inline(self, function: Any, args: list[Any], on_yield: Any = None) -> Any:
        if isinstance(function, MethodType):
            function, args = function.__func__, [function.__self__, *args]
        self.inlined.add(function)
        body, assigned = _parse(function)
        frame = _Frame(function, self._depth, on_yield)
        bound = inspect.signature(function).bind(*args)
        bound.apply_defaults()
        expression_only = isinstance(body[0], ast.Return)
        for name, value in bound.arguments.items():
            computed = isinstance(value, Symbol) and not value.code.isidentifier()
            if name in assigned or (computed and not expression_only):
                self._bind(name, value, frame)
            else:
                frame.names[name] = value
        self._block(body, frame)
        return frame.result

    def _emit(self, line: str) -> None:
        self.lines.append("    " * self._depth + line)

    @contextmanager
    def _nested(self, head: str) -> Iterator[None]:
        self._emit(head)
        self._depth += 1
        count = len(self.lines)
        yield
        if len(self.lines) == count:
            self._emit("pass")
        self._depth -= 1

    def _variable(self, name: str, value: Any) -> Symbol:
        symbol = Symbol(f"{name}_{next(self._serial)}", getattr(value, "dtype", None))
        self._emit(f"{symbol.code} = {text(value)}")
        return symbol if isinstance(value, Symbol) else Symbol(symbol.code)

    def _freeze(self, name: str, value: Any) -> Any:
        """Evaluate now the expressions that a tuple holds."""
        if isinstance(value, tuple):
            return rebuild(value, [self._freeze(name, item) for item in value])
        if isinstance(value, Symbol) and not value.code.isidentifier():
            return self._variable(name, value)
        return value

    def _bind(self, name: str, value: Any, frame: _Frame) -> None:
        if not (isinstance(value, Symbol) or (is_number(value) and not name.isupper())):
            frame.names[name] = self._freeze(name, value)
        elif isinstance(frame.names.get(name), Symbol):
            self._emit(f"{frame.names[name].code} = {text(value)}")
        else:
            frame.names[name] = self._variable(name, value)

    def _assign(self, target: ast.expr, value: Any, frame: _Frame) -> None:
        if isinstance(target, ast.Tuple):
            # In a swap, a variable is read after it has been assigned.
            old = [frame.names.get(getattr(part, "id", "")) for part in target.elts]
            items = [
                self._variable("item", item)
                if isinstance(item, Symbol) and item in old[:k]
                else item
                for k, item in enumerate(self._freeze("item", value))
            ]
            for part, item in zip(target.elts, items, strict=True):
                self._assign(part, item, frame)
        elif isinstance(target, ast.Subscript):
            if isinstance(array := self._value(target.value, frame), Symbol):
                value = Symbol(f"{text(array.dtype)}({text(value)})")
            self._emit(f"{self._value(target, frame).code} = {text(value)}")
        elif isinstance(target, ast.Name) and target.id != "_":
            self._bind(target.id, value, frame)

    def _block(self, body: list[ast.stmt], frame: _Frame) -> None:
        for node in body:
            if frame.returned:
                return
            try:
                self._statement(node, frame)
            except Exception as error:
                error.add_note(f"in {frame.function.__qualname__}: {ast.unparse(node)[:70]!r}")
                raise

    def _statement(self, node: ast.stmt, frame: _Frame) -> None:
        match node:
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) if node.value:
                self._assign(target, self._value(node.value, frame), frame)
            case ast.AugAssign(target=target, op=op, value=value):
                self._assign(target, self._value(ast.BinOp(target, op, value), frame), frame)
            case ast.Expr(value=ast.Yield(value=value)) if frame.on_yield and value:
                frame.on_yield(self._value(value, frame))
            case ast.Expr(value=value):
                if isinstance(result := self._value(value, frame), Symbol):
                    self._emit(result.code)
            case ast.If():
                self._branch(node, frame)
            case ast.For():
                self._loop(node, frame)
            case ast.While(test=test, body=body):
                with self._nested(f"while {text(self._expression(test, frame))}:"):
                    self._block(body, frame)
            case ast.Return(value=value) if self._depth == frame.depth:
                frame.result, frame.returned = value and self._value(value, frame), True
            case ast.Break():
                self._emit("break")
            case _:
                raise SyntaxError("a kernel cannot hold this statement here")

    def _branch(self, node: ast.If, frame: _Frame) -> None:
        test = self._value(node.test, frame)
        if not isinstance(test, Symbol):
            self._block(node.body if test else node.orelse, frame)
            return
        with self._nested(f"if {test.code}:"):
            self._block(node.body, frame)
        if node.orelse:
            with self._nested("else:"):
                self._block(node.orelse, frame)

    def _loop(self, node: ast.For, frame: _Frame) -> None:
        assert isinstance(node.iter, ast.Call)
        function = self._value(node.iter.func, frame)
        args = [self._value(arg, frame) for arg in node.iter.args]
        targets = [name.id for name in ast.walk(node.target) if isinstance(name, ast.Name)]

        def body(item: Any) -> None:
            # Loop variables are fresh, and a constant stays a constant.
            items = item if isinstance(node.target, ast.Tuple) else (item,)
            frame.names.update(zip(targets, self._freeze("item", items), strict=True))
            self._block(node.body, frame)

        if function is language.unroll:
            for index in range(*args):
                body(index)
        elif function is range:
            counter = Symbol(f"{targets[0]}_{next(self._serial)}")
            args = args[:2] if args[2:] == [1] else args
            with self._nested(f"for {counter.code} in range({', '.join(map(text, args))}):"):
                body(counter)
        else:
            self.inline(function, args, body)

    def _expression(self, node: ast.expr, frame: _Frame) -> Any:
        """A value that may not be evaluated ahead of its place."""
        count = len(self.lines)
        value = self._value(node, frame)
        if len(self.lines) != count:
            raise SyntaxError("only a helper that is a single `return` may be called here")
        return value

    def _value(self, node: ast.expr, frame: _Frame) -> Any:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name(id=name):
                for scope in (frame.names, frame.function.__globals__, vars(builtins)):
                    if name in scope:
                        return scope[name]
                raise NameError(name)
            case ast.Attribute(value=owner, attr=name):
                return getattr(self._value(owner, frame), name)
            case ast.Tuple(elts=items):
                return tuple(self._value(item, frame) for item in items)
            case ast.Subscript(value=owner, slice=index):
                array, at = self._value(owner, frame), self._value(index, frame)
                return (
                    Symbol(f"{array.code}[{text(at)}]") if isinstance(array, Symbol) else array[at]
                )
            case ast.Compare(left=a, ops=[ast.Is() | ast.IsNot() as op], comparators=[b]):
                return (self._value(a, frame) is self._value(b, frame)) == isinstance(op, ast.Is)
            case ast.BinOp(left=a, op=op, right=b) | ast.Compare(left=a, ops=[op], comparators=[b]):
                return self._operate(type(op), self._value(a, frame), self._value(b, frame))
            case ast.UnaryOp(op=op, operand=a):
                return self._operate(type(op), self._value(a, frame))
            case ast.BoolOp():
                return self._logic(node, frame)
            case ast.IfExp(test=test, body=a, orelse=b):
                if not isinstance(flag := self._value(test, frame), Symbol):
                    return self._value(a if flag else b, frame)
                yes, no = (text(self._expression(side, frame)) for side in (a, b))
                return Symbol(self.choice.format(flag=flag.code, yes=yes, no=no))
            case ast.Call(func=function, args=args, keywords=[]):
                return self._call(
                    self._value(function, frame), [self._value(a, frame) for a in args]
                )
        raise SyntaxError("a kernel cannot hold this expression")

    def _logic(self, node: ast.BoolOp, frame: _Frame) -> Any:
        deciding = isinstance(node.op, ast.Or)
        terms: list[str] = []
        for part in node.values:
            value = self._expression(part, frame) if terms else self._value(part, frame)
            if isinstance(value, Symbol):
                terms.append(value.code)
            elif bool(value) == deciding:
                return deciding
        return (
            Symbol(f"({(' or ' if deciding else ' and ').join(terms)})") if terms else not deciding
        )

    def _call(self, function: Any, args: list[Any]) -> Any:
        if function in self.known:
            return self.known[function]
        if function is language.registers:
            return [self._variable("register", args[1]) for _ in range(args[0])]
        if function in (abs, min, max) and not is_dynamic(args):
            return function(*args)
        if function in language.PRIMITIVES:
            dtype = None
            if function in (language.offset, language.aligned):
                dtype = args[0].dtype
            elif function is language.shared:
                dtype = np.dtype(args[0])
            return Symbol(f"{function.__name__}({', '.join(map(text, args))})", dtype)
        if isinstance(function, FunctionType | MethodType):
            return self.inline(function, args)
        if isinstance(function, type) and issubclass(function, np.generic) and is_dynamic(args):
            return Symbol(f"{text(function)}({text(args[0])})")
        return function(*args)

    def _operate(self, kind: type, *operands: Any) -> Any:
        sign, evaluate = _OPERATORS[kind]
        if not is_dynamic(operands):
            return evaluate(*operands)
        sign = self.times if kind is ast.Mult else sign
        parts = [text(operand) for operand in operands]
        if sign.isidentifier():
            # What is divided is never negative, so both back ends may do it as the hardware does.
            return Symbol(f"{sign}({', '.join(parts)})")
        return Symbol(
            f"({sign}{parts[0]})" if len(parts) == 1 else f"({parts[0]} {sign} {parts[1]})"
        )
