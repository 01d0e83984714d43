"""The Avro workload's schemas, and the registry that every side gets them from."""

from functools import cache

from tests.harness.registry import Registry

_TIME = {"type": "long", "logicalType": "timestamp-millis"}

# As tests/bench/tool/datasets.cc writes it.
ORDER = {
    "type": "record",
    "name": "shop.Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "customer", "type": "string"},
        {"name": "product", "type": "string"},
        {"name": "quantity", "type": "int"},
        {"name": "cents", "type": "long"},
        {"name": "currency", "type": {"type": "enum", "name": "Currency", "symbols": ["EUR", "USD", "JPY"]}},
        {"name": "country", "type": "string"},
        {"name": "placedAt", "type": _TIME},
        {"name": "coupon", "type": ["null", "string"], "default": None},
    ],
}

INVOICE = {
    "type": "record",
    "name": "shop.Invoice",
    "fields": [
        {"name": "order", "type": "long"},
        {"name": "country", "type": "string"},
        {"name": "total", "type": "long"},
        {"name": "issuedAt", "type": _TIME},
        {"name": "coupon", "type": ["null", "string"], "default": None},
    ],
}


@cache
def registry_url() -> str:
    """Of a registry that lasts as long as this process. It has ORDER as id 1, and INVOICE as the subject `invoices`."""
    registry = Registry()
    registry.register("orders", ORDER)
    registry.register("invoices", INVOICE)
    registry.start()
    return registry.url
