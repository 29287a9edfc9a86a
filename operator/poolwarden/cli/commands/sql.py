"""`poolwarden sql`."""

from typing import Annotated

import typer

_SCRIPT = """\
-- The lookup function for spec.authQuery. Run this as a superuser in the database spec.database.name.
\\set ON_ERROR_STOP on
BEGIN;
SET LOCAL client_min_messages = warning;

-- The role starts with no password. Give it one with psql's \\password, and put the same in its Secret.
DO {quote} BEGIN
  CREATE ROLE {role} LOGIN;
EXCEPTION WHEN duplicate_object THEN NULL;
END {quote};

-- Whoever owns the schema or the function decides who may log in.
CREATE SCHEMA IF NOT EXISTS {schema};
ALTER SCHEMA {schema} OWNER TO CURRENT_USER;

CREATE OR REPLACE FUNCTION {function}(wanted text)
RETURNS TABLE (name text, password text)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
  SELECT rolname::text, rolpassword
  FROM pg_catalog.pg_authid
  WHERE rolname = wanted
    AND rolcanlogin
    AND NOT rolsuper
    AND rolpassword IS NOT NULL
    AND (rolvaliduntil IS NULL OR rolvaliduntil > now())
$$;
ALTER FUNCTION {function}(text) OWNER TO CURRENT_USER;

REVOKE ALL ON SCHEMA {schema} FROM PUBLIC;
REVOKE ALL ON FUNCTION {function}(text) FROM PUBLIC;
GRANT USAGE ON SCHEMA {schema} TO {role};
GRANT EXECUTE ON FUNCTION {function}(text) TO {role};
COMMIT;"""


def sql(
    role: Annotated[
        str, typer.Option(metavar="NAME", help="The role in spec.authQuery's Secret. Created if absent.")
    ] = "poolwarden_lookup",
) -> None:
    """Print the SQL that spec.authQuery needs, for review.

    Pipe it to psql as a superuser, in the database spec.database.name. It can be run again.
    """
    from poolwarden.contract.names import LOOKUP_FUNCTION

    if not (role and role.isprintable() and len(role.encode()) <= 63):
        raise typer.BadParameter("a role's name is 1 to 63 bytes of printable text", param_hint="--role")
    if role == "public":
        raise typer.BadParameter("public means every role; name one", param_hint="--role")
    print(
        _SCRIPT.format(
            role='"' + role.replace('"', '""') + '"',
            # A tag longer than the name cannot occur in it.
            quote=f"${'_' * len(role)}$" if "$" in role else "$$",
            schema=LOOKUP_FUNCTION.partition(".")[0],
            function=LOOKUP_FUNCTION,
        )
    )
