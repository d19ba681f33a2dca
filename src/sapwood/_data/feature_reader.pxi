"""Encode values for a fitted feature, and check them against its training type and levels."""


@cython.final
cdef class FeatureReader:
    """Encodes values for one feature, and raises on those of another type than in training."""

    cdef readonly str name
    cdef int training_types
    cdef int accepted_types  # The types that are valid whatever their value.
    cdef bint accepts_any_number, is_empty, matches_as_float32
    cdef tuple levels
    cdef dict codes  # By `make_level_key`; None unless the feature has levels.
    cdef dict interval_codes  # By `parse_interval`; built on first use.
    cdef dict similar_levels  # By `normalize_text`; built on first use.

    def __cinit__(self, feature, name):
        cdef double number
        cdef int value_type
        self.name, self.is_empty, self.levels = str(name), feature.is_empty, feature.levels
        if feature.has_levels:
            self.codes, self.matches_as_float32 = {}, should_match_as_float32(feature.levels)
            for code, level in enumerate(feature.levels):
                value_type = classify_value(level, &number)
                number = <float>number if self.matches_as_float32 else number
                self.codes[make_level_key(level, value_type, number)] = float(code)
                self.training_types |= value_type
            # A column that was empty in training accepts every supported type.
            self.accepted_types = get_compatible_types(self.training_types) or OTHER - 1
        else:
            value_type = TYPE_BY_KIND[feature.kind] if feature.time_zone is None else AWARE_DATETIME
            self.training_types = self.accepted_types = value_type
            if not value_type & (BOOLEAN | DATE):
                self.accepted_types = get_compatible_types(value_type)
            self.accepts_any_number = value_type == NUMBER

    cpdef double read(self, value) except? -1:
        """Return the number that encodes `value` in a `Table`; NaN if it is missing or unseen."""
        cdef double number
        cdef int value_type = classify_value(value, &number)
        if value_type == MISSING:
            return NAN
        if value_type == OTHER:
            raise make_unsupported_type_error(value, f"Column {self.name!r}")
        if self.is_empty:
            return NAN
        if not value_type & self.accepted_types and not (
            value_type & get_compatible_types(self.training_types)
            and is_convertible(self.training_types, number)
        ):
            raise self.make_type_error(format_types(value_type), find_first_text([value]))
        if self.codes is None:
            return number
        if value_type > TEXT and number != floor(number):
            classify_value(decode_time(KIND_BY_TYPES[value_type], number), &number)
        if self.matches_as_float32 and fabs(number) < EXACT_INTEGER_LIMIT:
            number = <float>number
        code = self.codes.get(make_level_key(value, value_type, number))
        if code is None and value_type == TEXT and not isinstance(value, (str, bytes)):
            code = self.find_interval_code(value)
        return NAN if code is None else <double>code

    def find_interval_code(self, value):
        """Return the code of the level that is an equal interval, or None."""
        if self.interval_codes is None:
            self.interval_codes = {
                parse_interval(key) or key: code
                for key, code in self.codes.items() if type(key) is str
            }
        return self.interval_codes.get(parse_interval(str(value)))

    def find_similar_level(self, value):
        """Return the level that has the `normalize_text` of an unseen value, or None."""
        if not isinstance(value, (str, bytes)):
            return None
        if self.similar_levels is None:
            self.similar_levels = {
                normalize_text(level): level for level in self.levels if type(level) is str
            }
        return self.similar_levels.get(normalize_text(make_level_key(value, TEXT, NAN)))

    cpdef check_spelling(self, value):
        """Raise if an unseen value is another spelling of a level."""
        level = self.find_similar_level(value)
        if level is not None:
            raise ValueError(
                f"Column {self.name!r} holds {make_level_key(value, TEXT, NAN)!r}, but fit saw it "
                f"as {level!r}. Spell the levels as in fit, or they would count as missing."
            )

    def check_kind(self, kind, bint has_time_zone, numbers):
        """Raise unless a column of `kind` is valid for this feature. Neither has levels."""
        cdef const double[:] number_view
        cdef Py_ssize_t row
        cdef double x
        cdef int value_type = AWARE_DATETIME if has_time_zone else TYPE_BY_KIND[kind]
        cdef bint is_compatible = value_type & get_compatible_types(self.training_types)
        if value_type & self.accepted_types:
            return
        number_view = numbers.astype(np.float64, copy=False)
        for row in range(number_view.shape[0]):
            x = number_view[row]
            if x == x and not (is_compatible and is_convertible(self.training_types, x)):
                raise self.make_type_error(format_types(value_type))

    def make_type_error(self, description, text=None):
        """Return the error for values of the type `description`; `text` is an example."""
        return ValueError(
            f"Column {self.name!r} held {format_types(self.training_types)} in fit, but now "
            f"holds {description}{format_example(text)}."
        )


class FeatureReaderCache(dict):
    """Builds a feature's reader on first use, since a numeric matrix needs none."""

    def __init__(self, schema):
        self.schema = schema

    def __missing__(self, feature):
        reader = FeatureReader(self.schema.features[feature], self.schema.name(feature))
        return self.setdefault(feature, reader)


def build_feature_readers(schema):
    """Return the `FeatureReader`s of `schema` by feature index, in constant time."""
    return FeatureReaderCache(schema)


cdef inline bint is_convertible(int training_types, double number) noexcept:
    """Return whether a number is a valid boolean, or a datetime a date; frames store them so."""
    if training_types == BOOLEAN:
        return number == 0 or number == 1
    return fmod(number, MICROSECONDS_PER_DAY) == 0
