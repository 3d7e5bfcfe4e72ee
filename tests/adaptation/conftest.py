from tests.inventory.conftest import inventory, inventory_with_route

__all__ = ["inventory", "inventory_with_route"]
