"""Classify and encode single Python or NumPy values, for object columns and single rows."""

# The type of a value, as a bit flag; the types of a column are the union of its values' flags.
cdef enum:
    MISSING = 0
    BOOLEAN = 1
    NUMBER = 2
    TEXT = 4
    DATE = 8
    NAIVE_DATETIME = 16
    AWARE_DATETIME = 32
    DURATION = 64
    OTHER = 128

cdef double MICROSECONDS_PER_DAY = 86_400e6
cdef double EXACT_INTEGER_LIMIT = 2.0 ** 53

cdef dict TYPE_NAMES = {
    BOOLEAN: "booleans", NUMBER: "numbers", TEXT: "text", DATE: "dates",
    NAIVE_DATETIME: "datetimes without a time zone", AWARE_DATETIME: "datetimes with a time zone",
    DURATION: "durations",
}
cdef dict TYPE_BY_KIND = {
    Kind.BOOLEAN: BOOLEAN, Kind.NUMBER: NUMBER, Kind.DATE: DATE, Kind.DATETIME: NAIVE_DATETIME,
    Kind.DURATION: DURATION,
}
cdef dict KIND_BY_TYPES = {value_type: kind for kind, value_type in TYPE_BY_KIND.items()} | {
    AWARE_DATETIME: Kind.DATETIME, BOOLEAN | NUMBER: Kind.NUMBER,
    DATE | NAIVE_DATETIME: Kind.DATETIME,
}
cdef object NUMPY_FLOAT = np.floating, NUMPY_INTEGER = np.integer, NUMPY_BOOL = np.bool_
cdef object NUMPY_DURATION = np.timedelta64
cdef object NUMBER_PATTERN = re.compile(r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,4})?")
cdef object INTERVAL_PATTERN = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")


cdef inline bint is_instance(value, cls):
    return PyObject_TypeCheck(value, <PyTypeObject*>cls)


cdef inline int classify_value(value, double* number) except -1:
    """Return the type flag of `value`, and set `number` to its encoding, or NaN if it has none."""
    cdef int value_type = NUMBER
    number[0] = NAN
    if isinstance(value, str):
        return TEXT
    if value is None:
        return MISSING
    if isinstance(value, float):
        number[0] = value
    elif value is True or value is False:
        number[0], value_type = value is True, BOOLEAN
    elif isinstance(value, int):
        try:
            number[0] = value
        except OverflowError:
            number[0] = INFINITY if value > 0 else -INFINITY
    elif is_instance(value, NUMPY_FLOAT) or (
        is_instance(value, NUMPY_INTEGER) and not is_instance(value, NUMPY_DURATION)
    ):
        number[0] = value
    elif is_instance(value, NUMPY_BOOL):
        number[0], value_type = bool(value), BOOLEAN
    else:
        value_type, number[0] = classify_uncommon_value(value)
        if value_type & (TEXT | OTHER):
            return value_type
    return value_type if number[0] == number[0] else MISSING


cdef double count_microseconds(delta, nanoseconds) except? -1:
    n_microseconds = (delta.days * 86_400 + delta.seconds) * 1_000_000 + delta.microseconds
    return <double>n_microseconds + <double>nanoseconds / 1000


cdef tuple classify_uncommon_value(value):
    if isinstance(value, datetime):
        if value != value:  # pandas' NaT.
            return MISSING, NAN
        has_time_zone = value.utcoffset() is not None
        delta = datetime.__sub__(value, UTC_EPOCH if has_time_zone else EPOCH)
        number = count_microseconds(delta, getattr(value, "nanosecond", 0))
        return AWARE_DATETIME if has_time_zone else NAIVE_DATETIME, number
    if isinstance(value, date):
        return DATE, (value.toordinal() - EPOCH.toordinal()) * MICROSECONDS_PER_DAY
    if isinstance(value, timedelta):
        return DURATION, count_microseconds(value, getattr(value, "nanoseconds", 0))
    if isinstance(value, (np.datetime64, np.timedelta64)):
        if np.isnat(value):
            return MISSING, NAN
        kind = get_time_kind(value.dtype)
        if kind is not None:
            return TYPE_BY_KIND[kind], encode_times(value.reshape(1))[0]
    elif isinstance(value, Decimal):
        return NUMBER, NAN if value.is_nan() else float(value)
    elif isinstance(value, Real):
        return NUMBER, float(value)
    elif isinstance(value, bytes):
        return TEXT, NAN
    pandas = sys.modules.get("pandas")
    if has_type(value, "numpy.ma.core", "MaskedConstant") or (
        pandas is not None and value is pandas.NA
    ):
        return MISSING, NAN
    if pandas is not None and isinstance(value, (pandas.Interval, pandas.Period)):
        return TEXT, NAN  # Such as the levels from `pandas.cut`.
    return OTHER, NAN


cdef str format_types(int value_types):
    return " and ".join([name for flag, name in TYPE_NAMES.items() if flag & value_types])


cdef int get_compatible_types(int value_types) noexcept:
    """Return `value_types`, plus each type whose values can equal a value of those types."""
    if value_types & (BOOLEAN | NUMBER):
        value_types |= BOOLEAN | NUMBER
    if value_types & (DATE | NAIVE_DATETIME):
        value_types |= DATE | NAIVE_DATETIME
    return value_types


cdef make_unsupported_type_error(value, column_label):
    return TypeError(
        f"{column_label} holds a value of type {type(value).__name__}, but each value in the "
        "argument must be a string, a number, a boolean, a date, a datetime or a duration."
    )


cdef make_level_key(value, int value_type, double number):
    """Return the key that matches and sorts a level, independent of how `value` is stored."""
    if value_type == TEXT:
        if isinstance(value, str):
            return value if type(value) is str else str.__str__(value)
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    if value_type & (BOOLEAN | NUMBER):
        if fabs(number) < EXACT_INTEGER_LIMIT:
            return <long long>number if number == floor(number) else <object>number
        return <object>number if fabs(number) == INFINITY else int(value)
    return get_compatible_types(value_type), number


def is_missing(value):
    """Return whether a value is None, NaN, NaT or NA."""
    cdef double number
    return classify_value(value, &number) == MISSING


cpdef parse_number(str text):
    """Return the Decimal that `text` spells, apart from surrounding white space, or None."""
    text = text.strip()
    return Decimal(text) if NUMBER_PATTERN.fullmatch(text) else None


cpdef normalize_text(str text):
    """Return a key that ignores surrounding white space, case and the spelling of a number."""
    text = normalize("NFKC", text).strip().casefold()
    number = parse_number(text)
    return text if number is None else number


cdef parse_interval(str text):
    """Return a key that is equal for "(29, 40]" and "(29.0, 40.0]"; None for other text."""
    match = INTERVAL_PATTERN.fullmatch(text)
    return match and tuple([normalize_text(part) for part in match.groups()])


def find_first_text(values):
    """Return the first text that is not a number, or else the first text, or else None."""
    texts = [str.__str__(value) for value in values if isinstance(value, str)]
    for text in texts:
        if parse_number(text) is None:
            return text
    return texts[0] if texts else None


def normalize_levels(values, column_label):
    """Return each value as (its sort key, a built-in Python value), or None if missing."""
    cdef double number
    cdef int value_type
    cdef list normalized = []
    cdef dict time_by_key = {}
    for value in values:
        value_type = classify_value(value, &number)
        if value_type == OTHER:
            raise make_unsupported_type_error(value, column_label)
        if value_type == MISSING:
            normalized.append(None)
            continue
        key = level = make_level_key(value, value_type, number)
        if value_type == BOOLEAN:
            level = number != 0
        elif value_type > TEXT:
            level = decode_time(KIND_BY_TYPES[value_type], number, value_type == AWARE_DATETIME)
            classify_value(level, &number)  # Rounded to a microsecond, as in a FeatureReader.
            key = make_level_key(level, value_type, number)
            previous = time_by_key.setdefault(key, value)
            if type(previous) is type(value) and previous != value:
                raise ValueError(f"{column_label} has levels less than a microsecond apart.")
        normalized.append(((get_compatible_types(value_type), key), level))
    return normalized


def read_objects(values, column_label):
    """Return a column's kind, whether it has a time zone, and its numbers.

    The kind is None if every value is missing. At any text it is CATEGORY, without numbers.
    """
    cdef Py_ssize_t row
    cdef int value_type, value_types = 0
    numbers = np.empty(len(values))
    cdef double[::1] number_view = numbers
    for row, value in enumerate(values):
        value_type = classify_value(value, &number_view[row])
        if value_type == OTHER:
            raise make_unsupported_type_error(value, column_label)
        if value_type == TEXT:
            return Kind.CATEGORY, False, None
        value_types |= value_type
    if value_types and value_types not in KIND_BY_TYPES:
        raise make_mixed_types_error(value_types, column_label)
    return KIND_BY_TYPES.get(value_types), value_types == AWARE_DATETIME, numbers


def check_all_text(values, column_label):
    """Raise unless the values that are not missing are all text."""
    cdef int value_types = collect_types(values) & ~OTHER
    if value_types != TEXT:
        raise make_mixed_types_error(value_types, column_label, find_first_text(values))


cdef str format_example(text):
    return "" if text is None else f", such as {text!r}"


cdef make_mixed_types_error(int value_types, column_label, text=None):
    return TypeError(
        f"{column_label} mixes {format_types(value_types)}{format_example(text)}. Give it one "
        "type, with None or NaN for a missing value."
    )


cdef int collect_types(values) except -1:
    cdef double number
    cdef int value_types = 0
    for value in values:
        value_types |= classify_value(value, &number)
    return value_types
