"""django-tenants: two tenants each add a user, and list theirs. Prints what each saw."""

import json
import sys

import django
from django.conf import settings
from django.core.management import call_command
from psycopg.conninfo import conninfo_to_dict

if __name__ == "__main__":
    options = conninfo_to_dict(sys.argv[1])
    shared = ["django_tenants", "tests.e2e.applications.shops"]
    private = ["django.contrib.contenttypes", "django.contrib.auth"]
    settings.configure(
        DATABASES={
            "default": {
                "ENGINE": "django_tenants.postgresql_backend",
                "NAME": options.pop("dbname"),
                "OPTIONS": options,
            }
        },
        DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
        SHARED_APPS=shared,
        TENANT_APPS=private,
        INSTALLED_APPS=shared + private,
        TENANT_MODEL="shops.Shop",
        TENANT_DOMAIN_MODEL="shops.Domain",
    )
    django.setup()
    from django.contrib.auth.models import User
    from django.db import connection
    from django_tenants.utils import tenant_context

    from tests.e2e.applications.shops.models import Domain, Shop

    with connection.schema_editor() as editor:
        editor.create_model(Shop)
        editor.create_model(Domain)
    call_command("migrate_schemas", shared=True, verbosity=0)
    shops = [Shop(schema_name=name) for name in ("north", "south")]
    for shop in shops:
        shop.save(verbosity=0)
    seen = []
    for n in range(10):
        for shop in shops:
            with tenant_context(shop):
                User.objects.create(username=f"{shop.schema_name}{n}")
                seen.append([user.username for user in User.objects.order_by("id").iterator(chunk_size=2)])
    print(json.dumps(seen))
