"""The file of a saved model. docs/predict.md describes it; every later release must read what this one writes."""

import zipfile
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from lmmcli import __version__
from lmmcli.arrays import Array
from lmmcli.design.contrasts import Coding
from lmmcli.design.design import Design
from lmmcli.design.encoding import Encoding
from lmmcli.design.expressions import degree, is_logical, learned_calls
from lmmcli.design.levels import Grouping
from lmmcli.design.needs import groups, is_factor_call, predictors
from lmmcli.errors import FormulaError, LmmError
from lmmcli.files import StrPath
from lmmcli.formula import Formula, Group, deparse, parse_formula
from lmmcli.model.aliasing import Aliasing
from lmmcli.model.archive import Archive, label_arrays, require, write_archive
from lmmcli.model.modes import FactorEffects
from lmmcli.model.predictor import Predictor
from lmmcli.notes import Note
from lmmcli.pls.known import LevelBasis
from lmmcli.pls.level_posterior import level_columns
from lmmcli.pls.products import Columns, Gram, Pairs
from lmmcli.spec import CONTRASTS

FORMAT, VERSION = "lmmfit-model", 1
_BROKEN_FILE = (zipfile.BadZipFile, EOFError, NotImplementedError, RecursionError, TokenError)
_WRONG_CONTENT = (ValueError, LookupError, TypeError, AttributeError, OverflowError, FormulaError)


def write_model(predictor: Predictor, stream: BinaryIO) -> None:
    design, encoding, aliasing = predictor.design, predictor.design.encoding, predictor.aliasing
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "formula": encoding.formula.text,
        "columns": encoding.fixed.names,
        "constants": {call: values.tolist() for call, values in encoding.constants.items()},
        "codings": {label: _coding_entry(coding) for label, coding in encoding.codings.items()},
        "weights": encoding.weights,
        "strata": encoding.strata and _coding_entry(encoding.strata),
        "groups": [
            {"name": grouping.name, "levels": len(grouping), "known": f in predictor.bases}
            for f, grouping in enumerate(encoding.groupings)
        ],
        "sparse": list(design.sparse),
        "pairs": list(predictor.gram.pairs),
        "sigma2": predictor.sigma2,
        "alias_tolerance": aliasing and aliasing.tolerance,
        "notes": [asdict(note) for note in predictor.notes],
    }
    arrays = {"kept": design.kept, "mixing": design.mixing, "effects": predictor.effects, "ratios": predictor.ratios}
    if aliasing:
        arrays |= {"alias/probe": aliasing.probe, "alias/coefficients": aliasing.coefficients}
    for f in range(len(predictor.groupings)):
        arrays |= {f"group{f}/{name}": array for name, array in _factor_arrays(predictor, f).items()}
    write_archive(stream, document, arrays | _gram_arrays(predictor.gram))


def _coding_entry(coding: Coding) -> dict[str, Any]:
    return {"column": coding.column, "levels": coding.levels, "contrast": coding.contrast}


def _factor_arrays(predictor: Predictor, f: int) -> dict[str, Array]:
    grouping, design, own = predictor.groupings[f], predictor.design, predictor.factors[f]
    arrays = {"triangle": design.triangles[f], "independent": design.independent[f]}
    arrays |= {"lambda": own.user, "whitened_lambda": own.engine}
    for at, labels in enumerate(grouping.dictionaries):
        arrays |= label_arrays(f"labels{at}", labels)
    if grouping.keys is not None:
        arrays["keys"] = grouping.keys
    if basis := predictor.bases.get(f):
        arrays |= {"loadings": basis.loadings, "unexplained": basis.unexplained}
    return arrays


def _gram_arrays(gram: Gram) -> dict[str, Array]:
    arrays = {"gram/corner": gram.corner[0]}
    for f, (own, border) in enumerate(zip(gram.own, gram.border, strict=True)):
        arrays |= {f"gram/own{f}": own[0], f"gram/border{f}": border[0]}
    for (f, g), pairs in gram.pairs.items():
        parts = {"first": pairs.first, "second": pairs.second, "values": pairs.values[0]}
        arrays |= {f"gram/pairs{f}_{g}/{name}": array for name, array in parts.items()}
    return arrays


def read_model(path: StrPath) -> Predictor:
    try:
        with Path(path).open("rb") as stream:
            if stream.read(2) != b"PK":
                raise LmmError(f"{path} is not a saved model; lmmfit --save MODEL writes one.")
            archive = Archive(stream)
            document = archive.document()
            require(document["format"] == FORMAT and document["version"] >= 1, "it is of another format")
            if document["version"] > VERSION:
                raise LmmError(
                    f"{path} has format version {document['version']}, and lmmfit {__version__} reads up to "
                    f"version {VERSION}. Upgrade lmmfit, or save the model again with this release."
                )
            return _predictor(archive, document)
    except OSError as error:
        raise LmmError(f"Cannot read {path}: {error.strerror or error}.") from None
    except _BROKEN_FILE + _WRONG_CONTENT as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0].rstrip(".")
        raise LmmError(f"{path} is damaged, or is not a saved model: {cause or 'it ends early'}.") from None


def _predictor(archive: Archive, document: dict[str, Any]) -> Predictor:
    formula, entries = parse_formula(document["formula"]), document["groups"]
    require([entry["name"] for entry in entries] == [group.name for group in groups(formula)], "its groups differ")
    groupings = tuple(_grouping(archive, f"group{f}", group) for f, group in enumerate(groups(formula)))
    fitted, bases = list(groupings), {}
    for f, (entry, grouping) in enumerate(zip(entries, groupings, strict=True)):
        if entry["known"]:
            loadings = archive.array(f"group{f}/loadings", "f", len(grouping), None)
            bases[f] = LevelBasis(loadings, archive.array(f"group{f}/unexplained", "f", len(grouping)))
            require(loadings.size and bases[f].unexplained.min() >= 0, f"the covariance of {grouping.name} is wrong")
            fitted[f] = replace(grouping, dictionaries=(grouping.dictionaries[0][: entry["levels"]],))
        require(len(fitted[f]) == entry["levels"] > 0, f"the levels of {grouping.name} are miscounted")
    design = _design(archive, document, _encoding(document, formula, tuple(fitted)))
    columns, strata, factors, aliasing = design.columns, design.encoding.strata, [], None
    for f, basis in enumerate(design.whitening):
        user = archive.array(f"group{f}/lambda", "f", len(basis), None)
        engine = archive.array(f"group{f}/whitened_lambda", "f", basis.shape[1], user.shape[1])
        require(engine.size, f"{groupings[f].name} has no effects")
        factors.append(FactorEffects(user, engine))
    if not design.kept.all():
        probe = archive.array("alias/probe", "f", len(design.kept))
        coefficients = archive.array("alias/coefficients", "f", columns.p)
        aliasing = Aliasing(probe, coefficients, float(document["alias_tolerance"]))
    effects = archive.array("effects", "f", level_columns(columns, bases).size)
    sigma2, ratios = float(document["sigma2"]), archive.array("ratios", "f", len(strata.levels) if strata else 1)
    require(0 < sigma2 < np.inf and ratios.min() > 0, "a residual variance is not positive")
    notes = tuple(Note(str(note["code"]), str(note["message"])) for note in document["notes"])
    gram = _gram(archive, columns, document["pairs"])
    return Predictor(design, groupings, bases, gram, tuple(factors), effects, sigma2, ratios, aliasing, notes)


def _grouping(archive: Archive, folder: str, group: Group) -> Grouping:
    columns = tuple(variable.columns[0] for variable in group.variables)
    labels = tuple(archive.labels(f"{folder}/labels{at}") for at in range(1 if group.membership else len(columns)))
    keys = archive.indices(f"{folder}/keys", None, prod(map(len, labels))) if len(labels) > 1 else None
    require(keys is None or (np.diff(keys) > 0).all(), f"the levels of {group.name} are out of order")
    return Grouping(group.name, columns, group.membership, labels, keys)


def _coding(entry: dict[str, Any]) -> Coding:
    levels = tuple(entry["levels"])
    texts = all(isinstance(level, str) for level in levels) and isinstance(entry["column"], str | None)
    require(texts and len(set(levels)) == len(levels) > 0 and entry["contrast"] in CONTRASTS, "a coding is wrong")
    return Coding(entry["column"], levels, entry["contrast"])


def _encoding(document: dict[str, Any], formula: Formula, groupings: tuple[Grouping, ...]) -> Encoding:
    codings = {label: _coding(entry) for label, entry in document["codings"].items()}
    constants = {call: np.array(values, float) for call, values in document["constants"].items()}
    for variable in (*predictors(formula), *formula.offsets):
        for call in learned_calls(variable.expr):
            values, order = constants[deparse(call)], degree(call)
            require(values.shape == (2 + order * (order + 1),) and np.isfinite(values).all(), "a constant is wrong")
        coding = codings.get(variable.label)
        expected = None if is_logical(variable.expr) else variable.columns[:1]
        sound = (coding.column and (coding.column,)) == expected if coding else not is_factor_call(variable)
        require(sound, f"the coding of {variable.label} is wrong")
    strata, weights = _coding(document["strata"]) if document["strata"] else None, document["weights"]
    require(isinstance(weights, str | None) and (strata is None or strata.column), "a column has no name")
    encoding = Encoding(formula, constants, codings, groupings, weights, strata)
    names = document["columns"]
    require(encoding.fixed.width == len(names) and encoding.fixed.names == names, "its columns are not its formula's")
    return encoding


def _design(archive: Archive, document: dict[str, Any], encoding: Encoding) -> Design:
    sparse, terms = tuple(document["sparse"]), encoding.fixed.terms
    require(list(sparse) == [at for at, term in enumerate(terms) if at in sparse and term.single], "a block is wrong")
    kept = archive.array("kept", "b", encoding.fixed.width)
    dense = int((kept & ~np.isin(encoding.fixed.owners, sparse)).sum())
    widths = list(enumerate(matrix.width for matrix in encoding.merged))
    triangles = tuple(archive.array(f"group{f}/triangle", "f", width, width) for f, width in widths)
    independent = tuple(archive.array(f"group{f}/independent", "b", width) for f, width in widths)
    return Design(encoding, sparse, kept, archive.array("mixing", "f", int(kept.sum()), dense), triangles, independent)


def _gram(archive: Archive, columns: Columns, keys: list[list[int]]) -> Gram:
    """The counts and sums of a Gram serve the criterion only, and are not saved."""
    shapes, dense, pairs = dict(enumerate(columns.shapes)), columns.dense, {}
    own = tuple(archive.array(f"gram/own{f}", "f", k, k, m)[None] for f, (k, m) in shapes.items())
    border = tuple(archive.array(f"gram/border{f}", "f", dense, k, m)[None] for f, (k, m) in shapes.items())
    for f, g in keys:
        first = archive.indices(f"gram/pairs{f}_{g}/first", None, shapes[f][1])
        second = archive.indices(f"gram/pairs{f}_{g}/second", len(first), shapes[g][1])
        values = archive.array(f"gram/pairs{f}_{g}/values", "f", shapes[f][0], shapes[g][0], len(first))
        require((np.diff(first * shapes[g][1] + second) > 0).all(), "its cross-products are out of order")
        pairs[f, g] = Pairs(first, second, values[None])
    once = all(((f, g) in pairs) != ((g, f) in pairs) for f in shapes for g in range(f))
    require(once, "its cross-products are incomplete")
    corner = archive.array("gram/corner", "f", dense, dense)[None]
    return Gram(columns, own, pairs, border, corner, np.zeros(1), np.zeros(1), np.zeros((1, 1 + columns.p)))
