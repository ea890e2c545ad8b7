"""What a column's name says about its role."""

import re

_LABELS = frozenset(("label", "labels", "target", "outcome", "diagnosis", "class label", "ground truth"))
_USUAL_LABELS = frozenset(("class", "classes", "y", "species", "variety", "kind", "activity", "gesture", "anomaly"))
_LIKELY_LABELS = frozenset((
    "survived", "churn", "fraud", "result", "status", "category", "quality", "digit", "price", "sale price", "cost",
    "charges", "salary", "mpg",
))  # fmt: skip
_ATTRIBUTES = frozenset((
    "sex", "gender", "age", "year", "month", "day", "weekday", "hour", "country", "region", "city", "split", "fold",
    "set", "site", "device", "sensor", "channel", "batch", "run",
))  # fmt: skip
_IDENTIFIER_ENDINGS = frozenset(("id", "uuid", "guid", "surname", "filename", "file", "email", "url"))
_NAME_PARTS = frozenset(("first", "last", "full", "given", "family", "middle"))
_IDENTIFIERS = frozenset((
    "serial", "phone", "telephone", "mobile", "ssn", "address", "zip", "zipcode", "postcode", "postal", "firstname",
    "lastname", "username", "path", "subject", "patient", "participant", "person", "user", "customer", "client",
    "name", "employee", "student", "owner", "account", "speaker", "recording", "session", "trial",
))  # fmt: skip
_NUMBERINGS = frozenset(("no", "nr", "num", "number", "code", "index", "idx"))
_DATES = frozenset(("timestamp", "datetime", "date"))
_CLOCKS = frozenset((
    "time", "t", "ts", "epoch", "elapsed", "uptime", "clock", "millis", "micros", "seconds", "sec", "frame", "step",
    "tick", "batch", "run", "day", "when", "recorded", "logged", "created", "trip", "experiment",
))  # fmt: skip
_MEASUREMENTS = frozenset((
    "x", "y", "z", "width", "length", "height", "depth", "distance", "area", "weight", "mass", "age", "price", "income",
    "temp", "temperature", "pressure", "humidity", "speed", "angle", "voltage", "current", "frequency", "freq", "hz",
    "dose", "revenue",
))  # fmt: skip


def words_of(name: str) -> list[str]:
    """Splits `patient_id`, `Patient ID` and `patientId` alike."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_sure_label_name(name: str) -> bool:
    """No table has a feature of this name."""
    return " ".join(words_of(name)) in _LABELS


def is_label_name(name: str) -> bool:
    """Some tables also have features of such a name, as ships have a `class`."""
    return _subject(name) in _LABELS | _USUAL_LABELS


def is_likely_label_name(name: str) -> bool:
    """This never settles the label, but it casts doubt on another column."""
    return _subject(name) in _LIKELY_LABELS


def hints_at(name: str, label: str) -> bool:
    """Whether a column is called like another spelling of the label, as `label_encoded` and `species` are."""
    return is_label_name(name) or (bool(label) and set(words_of(label)) < set(words_of(name)))


def is_unnamed(name: str) -> bool:
    """pandas writes no name above its index, and calls that column `Unnamed: 0` when it reads it again."""
    return not name or name.startswith("Unnamed: 0")


def names_the_same(name: str, other: str) -> bool:
    """Whether two names are like `target` and `target_name`."""
    return bool(name) and _subject(name) == _subject(other)


def is_attribute_name(name: str) -> bool:
    return " ".join(words_of(name)) in _ATTRIBUTES


def is_identifier_name(name: str) -> bool:
    words = words_of(name)
    if not _IDENTIFIER_ENDINGS.isdisjoint(words[-1:]):
        return True
    # A `session`, a `session_no` or a `first_name` is one, but `clicks_per_session` or a `city_name` is not.
    is_qualified = len(words) > 1 and words[-1] in _NUMBERINGS | {"name"}
    return words[-2] in _IDENTIFIERS | _NAME_PARTS if is_qualified else " ".join(words) in _IDENTIFIERS


def is_numbering_name(name: str) -> bool:
    """A `number` or an `index` may be a measurement too."""
    return not _NUMBERINGS.isdisjoint(words_of(name)[-1:])


def is_date_name(name: str) -> bool:
    words = words_of(name)
    return "timestamp" in words or (not _DATES.isdisjoint(words[-1:]) and words[-2:] != ["to", "date"])


def is_clock_name(name: str) -> bool:
    """A `time` may be a duration too."""
    return not _CLOCKS.isdisjoint(words_of(name))


def is_measurement_name(name: str) -> bool:
    """Such a column is no counter, even where it is swept in even steps."""
    return not _MEASUREMENTS.isdisjoint(words_of(name)) and not is_numbering_name(name)


def _subject(name: str) -> str:
    words = words_of(name)
    is_qualified = len(words) > 1 and words[-1] in _NUMBERINGS | {"id", "name", "text"}
    return " ".join(words[:-1] if is_qualified else words)
