"""A program for new rows in which chosen summaries keep the fit's values.

It takes the fit's data beside the new. Each variable that a frozen summary needs has a twin, which is computed from
the fit's data in step with the variable itself, and the summary reads the twins:

    vector[N] z = log(x);  vector[fit_N] fit_z = log(fit_x);
    z -= mean(fit_z);

A function with such a summary inside is copied for each call, and takes the twins of its arguments too.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from stanchion.core.errors import InputError
from stanchion.language import tree
from stanchion.language.printer import printed
from stanchion.language.program import DATA, FUNCTIONS, GENERATED, MODEL, TRANSFORMED_DATA, Program
from stanchion.language.queries import header, outside_brackets
from stanchion.language.quoting import quoted
from stanchion.language.rewriting import Edit, appended, edited, inserted, without_bounds
from stanchion.language.rows.axes import NORMALISERS
from stanchion.language.rows.summaries import Summaries
from stanchion.language.rows.values import Frame, Site
from stanchion.language.tree import Call, Name, Node, Statement, find

TWIN_PREFIX = "stanchion_fit_"
# Data that is always 0. What depends on it would need a random number that the fit never drew.
UNDRAWN = "stanchion_undrawn"
# Data that is 1 in a check and 0 in the prediction itself, so that one build serves both.
SHOWS, SHOWN_PREFIX = "stanchion_shows", "stanchion_shown_"

CONSTRUCTS = (tree.If, tree.For, tree.ForEach, tree.While)


class _Spliced(tree.Compound):
    """Statements that take the place of one, and share its scope."""


class _Copy(NamedTuple):
    """A function for one call, and the places of the arguments whose twins it takes."""

    definition: tree.FunctionDefinition
    twinned: list[int]


def frozen(summaries: Summaries) -> Program:
    """Without the model block, unless the program can serve as it is."""
    program, flow = summaries.program, summaries.flow
    keeps_draws = _would_redraw(program, flow.frames[()].differing)
    if not summaries.frozen and not keeps_draws:
        return program
    copies: dict[Site, _Copy] = {}
    sites = {place.site[:depth] for place in summaries.frozen for depth in range(1, len(place.site) + 1)}
    for site in sorted(sites, key=lambda site: (-len(site), site)):
        definition = flow.frames[site].function
        assert definition and definition.body
        body = _Body(summaries, flow.frames[site], [definition.body], copies)
        copies[site] = body.copy_of(definition, f"stanchion_{len(copies)}_{definition.name}")
    blocks = [block for name, block in program.blocks.items() if name not in (FUNCTIONS, MODEL)]
    drawing = [s.node for s in program.statements_in(TRANSFORMED_DATA) if s.calls("_rng")]
    body = _Body(summaries, flow.frames[()], [block.body for block in blocks], copies, drawing, keeps_draws)
    edits = [edit for block in blocks for edit in body.edits(block.body.statements)]
    if body.undrawn:
        edits.append(appended(program.blocks[DATA], f" int {UNDRAWN}; "))
    if copies:
        edits.append(appended(program.blocks[FUNCTIONS], " ".join(printed(c.definition) for c in copies.values())))
    if MODEL in program.blocks:
        edits.append((program.blocks[MODEL].span, ""))
    return edited(program, edits)


def showing(program: Program, names: Collection[str]) -> Program:
    """With a generated copy of each of the transformed data among `names`, in an array of SHOWS elements."""
    copies = ""
    for name in (name for name in program.names(TRANSFORMED_DATA) if name in names):
        declared = without_bounds(program.types[name])
        declared = replace(declared, array_sizes=(Name(SHOWS), *declared.array_sizes))
        copies += f" {printed(declared)} {SHOWN_PREFIX}{name}; if ({SHOWS}) {SHOWN_PREFIX}{name}[1] = {name};"
    if not copies:
        return program
    if GENERATED in program.blocks:
        edit = appended(program.blocks[GENERATED], copies)
    else:
        edit = inserted(max(block.span[1] for block in program.blocks.values()), f" {GENERATED} {{{copies} }}")
    return edited(program, [appended(program.blocks[DATA], f" int {SHOWS}; "), edit])


def added_data(program: Program, fitted: Mapping[str, Any], shows: bool = False) -> dict[str, Any]:
    """The data that `frozen` and `showing` have declared."""
    values = {TWIN_PREFIX + name: value for name, value in fitted.items()}
    values |= {UNDRAWN: np.array(0), SHOWS: np.array(int(shows))}
    return {name: values[name] for name in program.names(DATA) if name in values}


def _would_redraw(program: Program, differing: set[str]) -> bool:
    """Whether a random number of transformed data, which the outputs need and the fit has, would come out otherwise."""
    needed, is_out_of_step = program.ancestors(program.outputs), False
    for statement in program.statements_in(TRANSFORMED_DATA):
        if statement.calls("_rng"):
            is_out_of_step |= not differing.isdisjoint(statement.assigned)
            is_as_many = differing.isdisjoint(statement.around.reads | _size_keys(program, statement.assigned))
            if is_out_of_step and is_as_many and statement.assigned & needed:
                return True
    return False


def _size_keys(program: Program, keys: Iterable[str]) -> set[str]:
    return _keys(*(size for key in keys for size in program.types[key].sizes))


def _assigned(node: Node) -> set[str]:
    if isinstance(node, tree.Declaration):
        return {declarator.name.key for declarator in node.declarators}
    left = outside_brackets(node.left) if isinstance(node, tree.Assignment) else ()
    return {name.key for name in left if isinstance(name, Name)}


def _keys(*nodes: Node) -> set[str]:
    return {name.key for name in find(Name, *nodes)}


def _is_within(inner: tree.Span, outer: tree.Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def _twin_name(name: Name) -> Name:
    return Name(TWIN_PREFIX + name.identifier)


def _copied(key: str) -> Statement:
    name = Name(key.partition("@")[0])
    return tree.Assignment(name, "=", _twin_name(name))


def _flattened(statements: Iterable[Statement]) -> tuple[Statement, ...]:
    return tuple(part for s in statements for part in (s.statements if isinstance(s, _Spliced) else [s]))


class _Body:
    """The rewriting of the program's blocks, or of a function for one call.

    A loop or branch that the new rows and the fit's go through alike is shared, and the twins' statements stand
    within it. Any other is split: it is followed by a copy for the twins.
    """

    def __init__(
        self,
        summaries: Summaries,
        frame: Frame,
        roots: list[tree.Compound],
        copies: dict[Site, _Copy],
        drawing: Iterable[Statement] = (),
        keeps_draws: bool = False,
    ) -> None:
        self.summaries, self.frame = summaries, frame
        self.originals = {(type(node), node.span): node for node in tree.walk(*roots)}
        self.simple = [node for node in find(Statement, *roots) if _assigned(node) or isinstance(node, tree.Jump)]
        self.constructs = [node for node in find(Statement, *roots) if isinstance(node, CONSTRUCTS)]
        self.split = [node for node in self.constructs if not self._is_shared(node)]
        places = [place for place in summaries.frozen if place.site == frame.site]
        self.totals = sorted(place for place in places if place.variable)
        self.expressions = {p.span: summaries.flow.summaries[p].node for p in places if not p.variable}
        self.calls = {site[-1]: copy for site, copy in copies.items() if site[:-1] == frame.site}
        self.twins: set[str] = set()
        self.twinned: set[tree.Span] = set()
        self._give_twins(self._needed())
        # Only the twins draw in transformed data, so that each number is the one that the fit drew.
        drawing = [node for node in drawing if _assigned(node) & frame.differing]
        self.drawing = {node.span for node in drawing if keeps_draws or any(d.span in self.twinned for d in drawing)}
        drawn = {key for node in drawing if self.drawing for key in _assigned(node)}
        self._give_twins(drawn)
        # These may be left without values, which no bound would allow.
        self.undrawn_keys = {
            key for key in summaries.program.descendants(drawn) if summaries.program.is_in(key, TRANSFORMED_DATA)
        }
        self.undrawn = False

    def _is_shared(self, construct: Node) -> bool:
        value = self.frame.headers[construct.span]
        return not value.is_new and value.summaries <= self.summaries.frozen

    def _split_around(self, span: tree.Span) -> Node | None:
        """The outermost split construct whose body holds this span."""
        bodies = ((node, (header(node)[-1].span[1], node.span[1])) for node in self.split)
        return next((node for node, body in bodies if _is_within(span, body)), None)

    def _needed(self) -> set[str]:
        """The variables whose twins the frozen summaries read."""
        reads = [(span, _keys(node)) for span, node in self.expressions.items()]
        for span, copy in self.calls.items():
            call = self.originals[Call, span]
            reads += [(span, _keys(tree.children(call)[place])) for place in copy.twinned]
        reads += [(place.span, {place.variable}) for place in self.totals]
        for span, keys in reads:
            if split := self._split_around(span):
                within = {key for node in self.simple if _is_within(node.span, split.span) for key in _assigned(node)}
                if not within.isdisjoint(keys & self.frame.differing):
                    summary = quoted(self.summaries.program.source, span)
                    raise InputError(
                        f"The new data would change {summary}, which the fit relied on. "
                        "Compute it before the loop or branch that it stands in."
                    )
        return {key for _, keys in reads for key in keys}

    def _give_twins(self, keys: set[str]) -> None:
        """Give twins to these variables, and to all that they are computed from."""
        while fresh := (keys & self.frame.differing) - self.twins:
            self.twins |= fresh
            statements = [node for node in self.simple if _assigned(node) & fresh]
            around = [c for c in self.constructs if any(_is_within(node.span, c.span) for node in statements)]
            loops = [c.span for c in around if not isinstance(c, tree.If) and c.span not in self.twinned]
            jumps = [node for node in self.simple if isinstance(node, tree.Jump) and node.keyword != "return"]
            jumps = [node for node in jumps if any(_is_within(node.span, loop) for loop in loops)]
            around += [c for c in self.constructs if any(_is_within(node.span, c.span) for node in jumps)]
            self.twinned |= {node.span for node in (*statements, *jumps, *around)}
            keys = _keys(*statements, *(end for construct in around for end in header(construct)))

    def _twin[T: Node](self, root: T) -> T:
        def change(node: Node) -> Node:
            if isinstance(node, Name) and node.key in self.twins:
                return _twin_name(node)
            if isinstance(node, Statement) and not isinstance(node, tree.Compound | tree.Profile):
                if node.span not in self.twinned:
                    return tree.Compound(())
                if isinstance(node, tree.Declaration):
                    own = [d for d in node.declarators if d.name.identifier.startswith(TWIN_PREFIX)]
                    return tree.Declaration(without_bounds(node.type), tuple(own))
            return node.body if isinstance(node, tree.Profile) else node

        return tree.rewritten(root, change)

    def _change(self, node: Node) -> Node:
        original = self.originals.get((type(node), node.span), node)
        if isinstance(node, tree.Compound):
            return replace(node, statements=_flattened(node.statements))
        if isinstance(node, Statement):
            return self._statement(node, original)
        if self.expressions.get(node.span) is original:
            return _kept(node, self._twin(original))
        if isinstance(node, Call) and isinstance(original, Call) and (copy := self.calls.get(node.span)):
            twins = [self._twin(original.arguments[place]) for place in copy.twinned]
            return replace(node, function=copy.definition.name, arguments=(*node.arguments, *twins))
        return node

    def _statement(self, node: Statement, original: Node) -> Statement:
        is_in_split = self._split_around(node.span)
        totals = [place.variable for place in self.totals if place.span == node.span]
        if isinstance(node, tree.Declaration) and self.undrawn_keys & _assigned(node):
            node = replace(node, type=without_bounds(node.type))
        new, after = [node], [_copied(key) for key in totals]
        if self._only_adds_to_totals(original):
            new = []
        elif node.span in self.drawing:
            keys = sorted(_assigned(original))
            is_kept = not is_in_split and self.frame.differing.isdisjoint(_size_keys(self.summaries.program, keys))
            new = self._without_drawing(node, is_kept)
            after += map(_copied, keys if is_kept else ())
        is_leaf = not isinstance(node, (*CONSTRUCTS, tree.Jump)) or any(original is split for split in self.split)
        if node.span in self.twinned and is_leaf and not is_in_split:
            assert isinstance(original, Statement)
            # An assignment's summaries read the twins as they were before it.
            new.insert(0 if isinstance(node, tree.Declaration) else len(new), self._twin(original))
        statements = (*new, *after)
        return node if len(statements) == 1 and statements[0] is node else _Spliced(statements, span=node.span)

    def _only_adds_to_totals(self, statement: Node) -> bool:
        """Whether all that it does is replaced by the fit's values when its loop ends."""
        for loop in {place.span for place in self.totals if _is_within(statement.span, place.span)}:
            totals = {place.variable for place in self.totals if place.span == loop}
            others = [node for node in self.simple if _is_within(node.span, loop) and not _assigned(node) <= totals]
            around = [c for c in self.constructs if any(_is_within(node.span, c.span) for node in others)]
            whiles = [c for c in self.constructs if isinstance(c, tree.While) and _is_within(c.span, loop)]
            read = _keys(*others, *(end for c in around + whiles if _is_within(c.span, loop) for end in header(c)))
            if _assigned(statement) and _assigned(statement) <= totals and read.isdisjoint(totals):
                return True
        return False

    def _without_drawing(self, node: Statement, is_kept: bool) -> list[Statement]:
        declared, assignments = [], [node]
        if isinstance(node, tree.Declaration):
            declared = [replace(node, declarators=tuple(tree.Declarator(d.name) for d in node.declarators))]
            assignments = [tree.Assignment(d.name, "=", d.value) for d in node.declarators if d.value]
        if is_kept:
            return [*declared]
        self.undrawn = True
        return [*declared, tree.If(Name(UNDRAWN), tree.Compound(tuple(assignments)))]

    def edits(self, statements: Iterable[Statement]) -> list[Edit]:
        changed = ((node, _flattened([tree.rewritten(node, self._change)])) for node in statements)
        return [(node.span, " ".join(map(printed, new))) for node, new in changed if new != (node,)]

    def copy_of(self, definition: tree.FunctionDefinition, name: str) -> _Copy:
        assert definition.body
        twinned = [place for place, argument in enumerate(definition.arguments) if argument.name.key in self.twins]
        twins = [replace(argument, name=_twin_name(argument.name)) for argument in definition.arguments]
        arguments = (*definition.arguments, *(twins[place] for place in twinned))
        body = tree.rewritten(definition.body, self._change)
        return _Copy(replace(definition, name=name, arguments=arguments, body=body), twinned)


def _kept(new: Node, twin: Node) -> Node:
    """The fit's summary or, for a function that scales each row by one, the new rows scaled by the fit's."""
    if not (isinstance(new, Call) and isinstance(twin, Call) and new.function in NORMALISERS):
        return twin
    if new.function == "qr_thin_Q":
        return tree.Binary("/", new.arguments[0], Call("qr_thin_R", twin.arguments))
    logs = tree.Binary("-", new.arguments[0], Call("log_sum_exp", twin.arguments))
    return Call("exp", (logs,)) if new.function == "softmax" else logs
