from tests.comparison.conftest import inventory, inventory_with_jumps

__all__ = ["inventory", "inventory_with_jumps"]
