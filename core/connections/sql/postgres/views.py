"""PostgreSQL changes no column that a view uses, so such views are dropped and made again as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

# Only views that `REMAKE` restores in full. Any other stays, and the server then refuses the change.
VIEWS = """
    WITH RECURSIVE uses AS (
        SELECT ev_class AS view, refobjid AS used, refobjsubid AS used_column
        FROM pg_depend JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND pg_rewrite.oid = objid
        WHERE refclassid = 'pg_class'::regclass AND ev_class <> refobjid
    ), found AS (
        SELECT view, 1 AS depth FROM uses JOIN pg_attribute ON (attrelid, attnum) = (used, used_column)
        WHERE used = to_regclass(%s) AND attname = %s
        UNION SELECT uses.view, depth + 1 FROM found JOIN uses ON used = found.view WHERE depth < 100
    )
    SELECT view::regclass::text FROM found JOIN pg_class ON pg_class.oid = view
    WHERE relkind = 'v' AND NOT relhastriggers
      AND NOT EXISTS (SELECT FROM pg_rewrite WHERE ev_class = view AND rulename <> '_RETURN')
      AND NOT EXISTS (SELECT FROM pg_attrdef WHERE adrelid = view)
      AND NOT EXISTS (SELECT FROM pg_seclabel WHERE objoid = view)
    GROUP BY view ORDER BY max(depth)"""
REMAKE = """
    SELECT format('CREATE VIEW %%s %%s AS %%s ALTER VIEW %%1$s OWNER TO %%4$s',
                  oid::regclass, 'WITH (' || array_to_string(reloptions, ', ') || ')',
                  pg_get_viewdef(oid), relowner::regrole)
    FROM pg_class WHERE oid = %(view)s::regclass
    UNION ALL
    SELECT format('COMMENT ON %%s %%s%%s IS %%L', CASE objsubid WHEN 0 THEN 'VIEW' ELSE 'COLUMN' END,
                  objoid::regclass, '.' || quote_ident(attname), description)
    FROM pg_description LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid)
    WHERE classoid = 'pg_class'::regclass AND objoid = %(view)s::regclass
    ORDER BY 1 DESC"""
RIGHTS = """
    SELECT privilege_type || columns, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
           CASE WHEN is_grantable THEN 'WITH GRANT OPTION' ELSE '' END
    FROM (SELECT coalesce(relacl, acldefault('r', relowner)) AS acl, '' AS columns
          FROM pg_class WHERE oid = %(view)s::regclass
          UNION ALL SELECT attacl, ' (' || quote_ident(attname) || ')'
          FROM pg_attribute WHERE attrelid = %(view)s::regclass) AS lists, aclexplode(acl)"""


@contextmanager
def views_set_aside(connection: psycopg.Connection[Any], table: str, column: str) -> Iterator[None]:
    """All or nothing. Each view keeps its query, options, owner, comments and grants."""

    def ask(query: str, view: str) -> list[Any]:
        return connection.execute(query, {"view": view}).fetchall()

    with connection.transaction():
        views = [view for (view,) in connection.execute(VIEWS, [table, column])]
        saved = [(view, ask(REMAKE, view), ask(RIGHTS, view)) for view in views]
        for view in reversed(views):
            connection.execute(f"DROP VIEW {view}")
        yield
        for view, statements, rights in saved:
            for (statement,) in statements:
                connection.execute(statement)
            # Default privileges may have opened the new view to someone who could not read the old one.
            for right, grantee, _ in ask(RIGHTS, view):
                connection.execute(f"REVOKE {right} ON {view} FROM {grantee}")
            for right, grantee, option in rights:
                connection.execute(f"GRANT {right} ON {view} TO {grantee} {option}")
