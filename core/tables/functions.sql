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

-- Shops in the euro's lands write a dash for no euros: -,99 € is 0.99.
CREATE MACRO __is_cents(text) AS regexp_matches(text, '[-−–][.,]\d\d\b') AND regexp_matches(text, '€|EUR');

CREATE MACRO parse_number(text, mark := NULL) AS CASE
    WHEN typeof(text) <> 'VARCHAR' THEN TRY_CAST(text AS DOUBLE)
    WHEN regexp_matches(text::VARCHAR, '\d(?:[kKM]|\s?(?i:bn|mio|mrd|[mb]illion|thousand))(?:$|[^\pL])')
    THEN __refuse(text::VARCHAR || ' is shortened; replace its letters before parse_number')
    WHEN regexp_matches(text::VARCHAR, '^\D*\d\d?\s?(?:¢|(?i:cents?|ct|pence)\b|p\b)[^/]*$')
    THEN __refuse(text::VARCHAR || ' may be in cents; replace its letters before parse_number')
    WHEN regexp_matches(text::VARCHAR, '\pL[\s:.]+0\d{3}')
    THEN __refuse(text::VARCHAR || ' has a code or a phone number, and no amount')
    WHEN regexp_full_match(text::VARCHAR, '\s*[-−–],\d\d[\s*]*')
    THEN __refuse(text::VARCHAR || ' can be negative or a price in cents; replace its dash before parse_number')
    WHEN trim(text::VARCHAR) <> ''
    THEN if(__is_negative(text::VARCHAR) AND NOT __is_cents(text::VARCHAR), -1, 1)
        * __magnitude(text::VARCHAR, __with_point(__digits(text::VARCHAR)), __with_comma(__digits(text::VARCHAR)),
                      mark::VARCHAR) END;

-- Those of ISO 4217, with BTC and RMB. Other capitals, as in UVP or NEW, are no currency.
CREATE MACRO __codes() AS
    'AED|AFN|ALL|AMD|ANG|AOA|ARS|AUD|AWG|AZN|BAM|BBD|BDT|BGN|BHD|BIF|BMD|BND|BOB|BRL|BSD|BTC|BTN|BWP|BYN|BZD|CAD|' ||
    'CDF|CHF|CLP|CNY|COP|CRC|CUP|CVE|CZK|DJF|DKK|DOP|DZD|EGP|ERN|ETB|EUR|FJD|FKP|GBP|GEL|GHS|GIP|GMD|GNF|GTQ|GYD|' ||
    'HKD|HNL|HRK|HTG|HUF|IDR|ILS|INR|IQD|IRR|ISK|JMD|JOD|JPY|KES|KGS|KHR|KMF|KPW|KRW|KWD|KYD|KZT|LAK|LBP|LKR|LRD|' ||
    'LSL|LYD|MAD|MDL|MGA|MKD|MMK|MNT|MOP|MRU|MUR|MVR|MWK|MXN|MYR|MZN|NAD|NGN|NIO|NOK|NPR|NZD|OMR|PAB|PEN|PGK|PHP|' ||
    'PKR|PLN|PYG|QAR|RMB|RON|RSD|RUB|RWF|SAR|SBD|SCR|SDG|SEK|SGD|SHP|SLE|SOS|SRD|SSP|STN|SYP|SZL|THB|TJS|TMT|TND|' ||
    'TOP|TRY|TTD|TWD|TZS|UAH|UGX|USD|UYU|UZS|VES|VND|VUV|WST|XAF|XCD|XCG|XOF|XPF|YER|ZAR|ZMW|ZWG';

CREATE MACRO __found(text, pattern) AS nullif(regexp_extract(text, pattern, 1), '');

-- A code may also be a word, as TOP and ALL are. So a sign comes first, unless many currencies share it.
CREATE MACRO parse_currency(text) AS coalesce(
    map {'€': 'EUR', '£': 'GBP', 'Kč': 'CZK', 'zł': 'PLN', 'R$': 'BRL', 'US$': 'USD'}
        [__found(text, '(€|£|Kč|zł|\bR\$|\bUS\$)')],
    __found(text, '[\d-][\s\x{a0}\p{Sc}]*(' || __codes() || ')\b'),
    __found(text, '\b(' || __codes() || ')[\s\x{a0}]*[\d-]'),
    __found(text, '((?:\b[A-Z]{1,2}\$)|\p{Sc})'),
    __found(text, '\b(' || __codes() || ')\b'));

CREATE MACRO squish(text) AS trim(regexp_replace(text, '[\s\x{a0}]+', ' ', 'g'));
