"""Text to a syntax tree. Importing this module builds the parser."""

from __future__ import annotations

import math
import re
import sys
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from jobtide.api.scaledobject.formula import tree
from jobtide.api.scaledobject.formula.errors import Fault, quoted
from jobtide.api.scaledobject.formula.functions import FUNCTIONS, PREDICATES
from jobtide.api.scaledobject.formula.operators import LARGEST
from jobtide.api.scaledobject.formula.tree import Node

# A sign or `not` may start any operand, and takes all that binds tighter than itself.
# That makes shift/reduce conflicts, and lark's choice, to shift, is the right one.
_GRAMMAR = r"""
?expression: "let" NAME "=" expression ";" expression -> let
    | branches
    | either QUESTION expression ":" expression -> ternary
    | either
branches: IF expression "{" expression "}" "else" ("{" expression "}" | branches)

!?either: either ("or" | "||") both -> binary
    | both
!?both: both ("and" | "&&") comparison -> binary
    | comparison
!?comparison: comparison ("==" | "!=" | "in") range -> binary
    | comparison ("<" | "<=" | ">" | ">=") range -> ordering
    | comparison "not" "in" range -> not_in
    | range
!?range: range ".." sum -> binary
    | sum
!?sum: sum ("+" | "-") product -> binary
    | product
!?product: product ("*" | "/" | "%") factor -> binary
    | factor
?factor: unary | power
!unary: ("+" | "-") factor | ("not" | "!") product
!?power: coalesce ("**" | "^") factor -> binary
    | coalesce
!?coalesce: coalesce "??" (postfix | unary) -> binary
    | postfix

?postfix: postfix LSQB expression "]" -> index
    | postfix "." NAME "(" _list{expression} ")" -> method
    | ENV "[" STRING "]" -> trigger
    | ENV "." NAME -> trigger
    | NAME "(" _list{argument} ")" -> call
    | LSQB _list{expression} "]" -> items
    | "(" expression ")" -> brackets
    | (NAME | ELEMENT) -> name
    | NUMBER -> number
    | STRING -> string
?argument: expression | LBRACE expression "}" -> braces
_list{item}: (item ("," item)* ","?)?

IF: "if"
ENV: "$env"
QUESTION: "?"
LSQB: "["
LBRACE: "{"
NAME: /(?!\d)[\w$]+/
ELEMENT: /#\w*/
NUMBER.1: /0[xX]\w*|([0-9][0-9_]*(\.(?!\.)[0-9_]*)?|\.[0-9][0-9_]*)([eE][+-]?)?\w*/
STRING: /"[^"\\\n]*"|'[^'\\\n]*'|`[^`]*`/
COMMENT.1: /\/\/[^\n]*|\/\*[\s\S]*?\*\//
%ignore COMMENT
%ignore /\s+/
"""

_CONSTANTS = {"true": True, "false": False, "nil": None}
_SYNONYMS = {"or": "||", "and": "&&", "not": "!", "^": "**"}
_TEXT_OPERATORS = ("matches", "contains", "startsWith", "endsWith")
_FIXES = {
    "=": "compare with ==",
    "&": "write && or and",
    "|": "write || for or; pipes are not supported, so write x | f() as f(x)",
    ";": "a semicolon may only end a let, as in: let x = a + b; x * 2",
    ":": "a choice is written a > b ? a : b; slices, maps and ?: are not supported",
    "{": "braces belong to if, else and predicates; maps are not supported",
    **dict.fromkeys("\"'`", "close the text on the same line, and use no backslash in it"),
    **dict.fromkeys(("if", "let"), "put the whole if or let in brackets"),
    **dict.fromkeys(_TEXT_OPERATORS, "text can only be compared with ==, != and in"),
}
_EXPECTED = {
    "NUMBER": "a number or a trigger's name",
    "ELSE": "else, which every if needs",
    "STRING": "a trigger's name in quotes",
    "NAME": "a name",
    "EQUAL": "=",
    "COLON": "an operator, or the : of the choice",
    "SEMICOLON": "an operator, or the ; that ends the let",
    "RPAR": "an operator or )",
    "RSQB": "an operator or ]",
    "RBRACE": "an operator or }",
    "LBRACE": "{",
    "$END": "an operator",
    "IN": "in",
    "LSQB": 'a trigger\'s name, as in $env["my-queue"]',
    "LPAR": "(), since only methods such as now().Hour() may follow a dot",
}


class _Enclosed(Node, frozen=True):
    """Brackets or braces, which matter only until the node around them is built."""

    inner: Node
    braces: bool = False


def _bare(node: Node) -> Node:
    return node.inner if isinstance(node, _Enclosed) else node


def _at(token: Token) -> int:
    return token.start_pos or 0


def _word(token: Token) -> str:
    return sys.intern(str(token))


def _operator(token: Token) -> str:
    return _SYNONYMS.get(token) or _word(token)


def _left_of(operator: Token, left: Node) -> Node:
    if isinstance(left, tree.Binary) and left.operator == "??" and operator != "??":
        raise Fault(
            _at(operator),
            f"?? and {operator} cannot be mixed without brackets; "
            f"write (a ?? b) {operator} c or a ?? (b {operator} c)",
        )
    return _bare(left)


def _number(written: str) -> int | float:
    digits = written.replace("_", "").lower()
    if not digits.isascii():
        raise ValueError(written)
    if digits.startswith(("0x", "0o", "0b")):
        return int(digits, 0)
    return float(digits) if re.search("[.e]", digits) else int(digits)


@v_args(inline=True)
class _Builder(Transformer[Token, Node]):
    """Called as the parser reduces each rule, so no nesting makes it recurse."""

    def number(self, token: Token) -> Node:
        try:
            value = _number(token)
        except ValueError:
            fix = "write one such as 1500, 0.5 or 1e3, with no unit"
            raise Fault(_at(token), f"{quoted(token)} is not a number; {fix}") from None
        if value > LARGEST if isinstance(value, int) else math.isinf(value):
            raise Fault(_at(token), f"{quoted(token)} does not fit 64 bits; use a smaller number")
        return tree.Constant(_at(token), value)

    def string(self, token: Token) -> Node:
        return tree.Constant(_at(token), token[1:-1])

    def name(self, token: Token) -> Node:
        if token in _CONSTANTS:
            return tree.Constant(_at(token), _CONSTANTS[token])
        return tree.Name(_at(token), _word(token))

    def trigger(self, env: Token, name: Token) -> Node:
        return tree.Trigger(_at(env), name[1:-1] if name.type == "STRING" else _word(name))

    def brackets(self, inner: Node) -> Node:
        return _Enclosed(inner.at, _bare(inner))

    def braces(self, brace: Token, inner: Node) -> Node:
        return _Enclosed(_at(brace), _bare(inner), braces=True)

    def items(self, bracket: Token, *items: Node) -> Node:
        return tree.Items(_at(bracket), tuple(map(_bare, items)))

    def index(self, items: Node, bracket: Token, index: Node) -> Node:
        return tree.Binary(_at(bracket), "[]", _bare(items), _bare(index))

    def call(self, name: Token, *arguments: Node) -> Node:
        for position, argument in enumerate(arguments):
            braced = isinstance(argument, _Enclosed) and argument.braces
            if braced and name in FUNCTIONS and (name not in PREDICATES or position != 1):
                example = "count([a, b], {# > 1})"
                problem = f"{name} takes no predicate here; one is written as in {example}"
                raise Fault(argument.at, problem)
        return tree.Call(_at(name), _word(name), tuple(map(_bare, arguments)))

    def method(self, receiver: Node, name: Token, *arguments: Node) -> Node:
        receiver = _bare(receiver)
        if name == "String" and isinstance(receiver, tree.Method):
            both = f"{receiver.name}().String"
            return tree.Method(receiver.at, both, receiver.receiver, receiver.arguments + arguments)
        return tree.Method(_at(name), _word(name), receiver, arguments)

    def unary(self, operator: Token, operand: Node) -> Node:
        return tree.Unary(_at(operator), _operator(operator), _bare(operand))

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        left = _left_of(operator, left)
        return tree.Binary(_at(operator), _operator(operator), left, _bare(right))

    def not_in(self, left: Node, negation: Token, operator: Token, right: Node) -> Node:
        return self.unary(negation, self.binary(left, operator, right))

    def ordering(self, left: Node, operator: Token, right: Node) -> Node:
        if not isinstance(left, tree.Ordering):
            left = tree.Ordering(_at(operator), (), (_left_of(operator, left),))
        operators = (*left.operators, _word(operator))
        return tree.Ordering(left.at, operators, (*left.operands, _bare(right)))

    def ternary(self, condition: Node, mark: Token, then: Node, otherwise: Node) -> Node:
        return tree.Choice(_at(mark), _bare(condition), _bare(then), _bare(otherwise))

    def branches(self, keyword: Token, condition: Node, then: Node, otherwise: Node) -> Node:
        return self.ternary(condition, keyword, then, otherwise)

    def let(self, name: Token, value: Node, body: Node) -> Node:
        return tree.Let(_at(name), _word(name), _bare(value), _bare(body))


_PARSER = Lark(_GRAMMAR, start="expression", parser="lalr", lexer="basic", transformer=_Builder())


def parse(text: str) -> Node:
    try:
        root: Any = _PARSER.parse(text)
    except UnexpectedCharacters as error:
        fix = _FIXES.get(error.char, "remove it")
        shown = quoted(error.char) if error.char.isprintable() else f"U+{ord(error.char):04X}"
        raise Fault(error.pos_in_stream or 0, f"unexpected {shown}; {fix}") from None
    except UnexpectedToken as error:
        raise _unexpected(text, error) from None
    return _bare(root)


def _unexpected(text: str, error: UnexpectedToken) -> Fault:
    token = error.token
    accepted = error.accepts
    expected = next((what for name, what in _EXPECTED.items() if name in accepted), "an operator")
    if token.type == "$END":
        return Fault(len(text.rstrip()), f"the formula ends too soon; add {expected}")
    if text.endswith("/*", 0, _at(token) + 1):
        return Fault(_at(token) - 1, "the comment does not end; close it with */")
    if token == "?" and text.startswith("?.", _at(token)):
        return Fault(_at(token), "?. is not supported; write a dot or brackets alone")
    fix = _FIXES.get(token, f"expected {expected}")
    return Fault(_at(token), f"unexpected {quoted(token)}; {fix}")
