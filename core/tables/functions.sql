-- What scraped text needs beyond DuckDB's own functions.

-- The digits and marks of the one number in a text, without the spaces or apostrophes that group them.
CREATE MACRO __digits(text) AS regexp_replace(
    regexp_extract(text, '^\D*?(\d(?:[.,]?\d|[ ''’\x{a0}\x{202f}]\d{3})*|[.,]\d+)\D*$', 1), '[^\d.,]', '', 'g');

CREATE MACRO __with_point(digits) AS CASE
    WHEN regexp_full_match(digits, '([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d+)?')
    THEN TRY_CAST(replace(digits, ',', '') AS DOUBLE) END;

CREATE MACRO __with_comma(digits) AS __with_point(translate(digits, '.,', ',.'));

-- A failed cast, unlike error(), lets TRY() find the rows at fault.
CREATE MACRO __refuse(reason) AS CAST('«' || reason || '»' AS DOUBLE);

CREATE MACRO __magnitude(text, point, comma, mark) AS CASE
    WHEN mark IS NULL AND point <> comma
    THEN __refuse(text || ' can be ' || point || ' or ' || comma || '; give parse_number its decimal mark')
    ELSE coalesce(
        CASE WHEN mark IS DISTINCT FROM ',' THEN point END,
        CASE WHEN mark IS DISTINCT FROM '.' THEN comma END,
        __refuse(text || ' is not one number')) END;

-- A minus before the number or its currency, or as accounts have it: 5.00- and (5.00).
CREATE MACRO __is_negative(text) AS regexp_matches(
    text, '(^\s*[-−–]\s?|[\s\p{Sc}][-−–])((\p{Sc}|[A-Z]{3})\s?)?[.,]?\d|\d[.,]\d+-\s*$|^\(\p{Sc}?[\d.,]+\s?\p{Sc}?\)$');

CREATE MACRO parse_number(text, mark := NULL) AS CASE
    WHEN typeof(text) <> 'VARCHAR' THEN TRY_CAST(text AS DOUBLE)
    WHEN regexp_matches(text::VARCHAR, '\d(?:[kKM]|\s?(?i:bn|mio|mrd|[mb]illion|thousand))(?:$|[^\pL])')
    THEN __refuse(text::VARCHAR || ' is shortened; replace its letters before parse_number')
    WHEN trim(text::VARCHAR) <> ''
    THEN if(__is_negative(text::VARCHAR), -1, 1)
        * __magnitude(text::VARCHAR, __with_point(__digits(text::VARCHAR)), __with_comma(__digits(text::VARCHAR)),
                      mark::VARCHAR) END;

CREATE MACRO parse_currency(text) AS nullif(
    replace(replace(replace(replace(regexp_extract(text, '\p{Sc}|\b[A-Z]{3}\b|Kč|zł'),
        '€', 'EUR'), '£', 'GBP'), 'Kč', 'CZK'), 'zł', 'PLN'), '');

CREATE MACRO squish(text) AS trim(regexp_replace(text, '[\s\x{a0}]+', ' ', 'g'));
