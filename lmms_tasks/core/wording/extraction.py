"""Extracting the wording of prompts from source files, without running them."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

Pieces = list[str | ast.expr]
"""A text expression: its literal parts, and between them what is filled in."""
Context = tuple[str, ...]
"""The code around a text, as in `("def greet", "if early", "unless tired", "message =")`."""


def text_in(source: str, marks: Sequence[str], holes: Sequence[str]) -> str | None:
    """The text that has each of `marks` at the start of some part of its context, and that many holes.

    What Python would fill in becomes the placeholders `holes`, in order. None unless there is just one such text.
    """
    if (tree := _parsed(source)) is None:
        return None
    marked = (
        [piece if isinstance(piece, str) else _constant(tree, piece) for piece in pieces]
        for context, pieces in _texts(tree, ())
        if all(any(f"{part} ".startswith(f"{mark} ") for part in context) for mark in marks) and _is_wording(pieces)
    )
    fitting = [pieces for pieces in marked if sum(not isinstance(piece, str) for piece in pieces) == len(holes)]
    if len(fitting) != 1:
        return None
    names = iter(holes)
    return "".join(piece if isinstance(piece, str) else f"{{{next(names)}}}" for piece in fitting[0])


def _parsed(source: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of invalid escapes.
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None


def _texts(node: ast.AST, context: Context) -> Iterator[tuple[Context, Pieces]]:
    if isinstance(node, ast.expr) and (pieces := _pieces(node)):
        yield context, pieces
    elif isinstance(node, ast.If | ast.IfExp):
        for word, branch in (("if", node.body), ("unless", node.orelse)):
            for child in branch if isinstance(branch, list) else [branch]:
                yield from _texts(child, (*context, f"{word} {ast.unparse(node.test)}"))
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
        for inner in ast.iter_child_nodes(node):
            yield from _texts(inner, (*context, *_heading(node)))


def _heading(node: ast.AST) -> Context:
    match node:
        case ast.FunctionDef(name=name):
            return (f"def {name}",)
        case ast.With(items=items):
            return tuple(f"as {ast.unparse(item.optional_vars)}" for item in items if item.optional_vars)
        case ast.Assign(targets=[target]):
            return (f"{ast.unparse(target)} =",)
        case ast.Expr(value=ast.Call(func=function)):
            return (ast.unparse(function),)
        case ast.Return():
            return ("return",)
    return ()


def _pieces(node: ast.expr) -> Pieces:
    """The pieces of a text expression. Empty unless it is a string, an f-string, a sum with one, or a set of words."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values):
            return [piece for value in values for piece in _pieces(value)]
        case ast.FormattedValue(value):
            return [value]
        case ast.BinOp(left, ast.Add(), right):
            first, second = _pieces(left), _pieces(right)
            return [*(first or [left]), *(second or [right])] if first or second else []
        case ast.Set(elts):
            return [" ".join(sorted(str(each.value) for each in elts if isinstance(each, ast.Constant)))]
    return []


def _is_wording(pieces: Pieces) -> bool:
    """Whether the pieces look like a prompt's wording, and not like a key, a file's name or a separator."""
    literal = "".join(piece for piece in pieces if isinstance(piece, str))
    return not literal.isascii() or bool(re.search(r"\s", literal) and re.search("[A-Za-z]", literal))


def _constant(tree: ast.AST, hole: ast.expr) -> str | ast.expr:
    """The plain string that was last assigned to the variable `hole`, or else `hole` itself."""
    earlier = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and (node.end_lineno or 0) < hole.lineno
        if ast.unparse(node.targets[0]) == ast.unparse(hole)
    ]
    value = max(earlier, key=lambda node: node.lineno).value if earlier else None
    return value.value if isinstance(value, ast.Constant) and isinstance(value.value, str) else hole
