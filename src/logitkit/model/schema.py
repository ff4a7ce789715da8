"""The model file's own types, at the current format version.

They are apart from the model's, so that the code can change without changing the format. A change here needs a new
version and a migration, unless it adds a field whose default keeps the meaning of earlier files.
"""

from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from logitkit.arrays import Array

VERSION = 3
Level = bool | int | float | str


class _Record(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Bins(_Record):
    cuts: list[float] = []
    groups: list[list[Level]] | None = None
    special: list[Level] = []
    rows: list[float] = []
    events: list[float] = []
    woe: list[float] = []
    p: float = 1.0


class Expression(_Record):
    operation: str
    arguments: list[Expression] = []
    value: int | float | str | None = None
    settings: dict[str, Any] = {}
    learnt: list[float] = []
    bins: Bins | None = None


class ArrayEncoder(_Record, tag="array", tag_field="kind"):
    n_columns: int
    names: list[str] | None = None
    first_index: int | None = None
    subset: tuple[int, list[int]] | None = None

    kind: ClassVar[str] = "array"


class Variable(_Record):
    name: str
    levels: list[Level] | None = None
    filler: float | str | None = None
    spellings: dict[str, str] = {}
    fold_case: bool = False
    hashed: bool = False
    codes: dict[str, Level] = {}
    binned: bool = False
    boolean: bool = False


class Factor(_Record):
    expression: Expression
    levels: list[Level] | None = None
    reference: int = 0
    counts: list[float] = []
    width: int | None = None
    buckets: list[int] | None = None
    tallies: list[tuple[float, float]] = []


class Term(_Record):
    factors: list[str]
    products: list[dict[str, bool]]


class TableEncoder(_Record, tag="table", tag_field="kind"):
    variables: list[Variable]
    factors: dict[str, Factor]
    terms: list[Term]
    units: dict[str, str] = {}
    decimals: dict[str, str] = {}
    labels: dict[str, str] = {}

    kind: ClassVar[str] = "table"


class Outcome(_Record):
    name: str
    family_name: str = field(name="family")
    event: Level | None
    values: list[Level]
    counts: list[float]
    expression: Expression | None = None
    trials: Expression | None = None
    complete: bool = True
    is_ordered: bool = field(default=False, name="ordered")
    codes: dict[str, Level] = {}
    tally: tuple[float, float] | None = None


class Profiled(_Record):
    lower: float | None
    upper: float | None
    p: float


class StandardErrors(_Record):
    kind: str
    se: Array
    root: Array | None = None
    diagonal: Array | None = None
    n_clusters: int = 0
    profiled: dict[str, Profiled] = {}
    parts: dict[str, float] = {}
    is_repaired: bool = False
    kept: list[int] | None = None
    df: int | None = None


class Directions(_Record):
    starts: list[int]
    places: list[int]
    values: Array
    pivots: list[int]


class Estimability(_Record):
    aliased: Directions | None = None
    separating: Directions | None = None
    reference_free: Array | None = None


class Absorbed(_Record):
    encoder: TableEncoder
    estimability: Estimability
    effects: Array
    n_separated: list[int]
    n_groups: int
    is_corrected: bool


class Penalty(_Record):
    alpha: float
    standardize: bool | Literal["auto"]
    l1_ratio: float = 0.0
    factors: dict[str, float] = {}


class Trace(_Record):
    alphas: Array
    curves: dict[str, Array]
    n_nonzero: list[int]


class Validation(_Record):
    losses: Array
    se: Array
    n_folds: int
    rule: str
    best: int
    simplest: int
    trace: Trace
    is_whole: bool = True


class Search(_Record):
    criterion: str
    direction: str
    keep: list[int]
    p_value: float


class Step(_Record):
    action: str
    term: str
    df: int
    p: float | None
    deviance: float
    aic: float
    bic: float


class Selection(_Record):
    scope: ArrayEncoder | TableEncoder
    search: Search | None = None
    steps: list[Step] = []
    penalty: Penalty | None = None
    validation: Validation | None = None
    bounds: dict[str, tuple[float | None, float | None]] = {}


class Card(_Record):
    pdo: float
    base: float
    odds: float
    points: list[list[int]] = []
    left_out: dict[str, str] = {}
    leaks: list[str] = []


class Goodness(_Record):
    loglik: float
    deviance: float
    null_deviance: float
    aic: float | None
    bic: float | None
    rank: int
    null_loss: float


class Run(_Record):
    solver: str
    converged: bool
    losses: Array
    learning_rate: float | None = None
    minimum: float | None = None
    safe_rate: float | None = None
    passes: int | None = None
    path: Array | None = None


class Cause(_Record):
    name: str
    counts: list[float]
    is_zero: bool = field(default=False, name="zero")
    reference: Level | None = None


class Separation(_Record):
    remedy: str
    complete: bool = False
    leaks: list[str] = []
    causes: list[Cause] = []
    n_causes: int = 0
    counts: list[float] = []
    text: str | None = None


class Dropped(_Record):
    n_rows: int
    by_column: dict[str, int]
    event_rate: float | None


class Strata(_Record):
    n_used: int
    n_uninformative: int
    n_uninformative_rows: int
    examples: list[Level]


class Call(_Record):
    formula: str | None
    options: dict[str, str]
    version: str


class Findings(_Record):
    separated: list[str] = []
    separation: Separation | None = None
    redundant: list[str] = []
    repeated: list[list[str]] = []
    dropped: Dropped | None = None
    opposed: list[str] = []
    at_bound: list[str] = []
    separated_rows: tuple[float, float, float] | None = None
    strata: Strata | None = None


class Model(_Record):
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    roles: dict[str, str | None]
    weight_type: str | None
    intercept: bool
    estimates: Array
    auxiliary: Array
    errors: StandardErrors | str
    method: str
    penalty: Penalty | None
    n_rows: int
    goodness: Goodness
    run: Run
    findings: Findings
    estimability: Estimability
    bounds: dict[str, tuple[float | None, float | None]] = {}
    validation: Validation | None = None
    means: Array | None = None
    selection: Selection | None = None
    absorbed: Absorbed | None = None
    call: Call | None = None
    card: Card | None = None
    population: list[float] | None = None


class Stack(_Record):
    groups: list[int]
    encoder: TableEncoder
    estimates: Array
    covariances: Array
    means: Array
    losses: Array
    null_losses: Array
    constants: Array
    n_rows: Array
    n_observations: Array
    class_counts: Array
    level_counts: dict[str, Array]
    gaps: dict[str, Array]
    dropped: Array


class GroupFits(_Record):
    by: list[Variable]
    levels: list[tuple[Level, ...]]
    encoder: TableEncoder
    outcome: Outcome
    roles: dict[str, str | None]
    weight_type: str | None
    intercept: bool
    is_penalized: bool
    why_no_errors: str
    stacks: list[Stack]
    models: dict[int, Model]
    troubles: dict[int, dict[str, str]]
