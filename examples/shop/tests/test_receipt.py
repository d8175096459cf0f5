import unittest

from shop.receipt import receipt


class Receipt(unittest.TestCase):
    def test_lists_each_item_then_the_total(self):
        lines = receipt([("Tea", 350, 2), ("Mug", 1200, 1)]).splitlines()

        self.assertEqual(lines, ["2 x Tea $7.00", "1 x Mug $12.00", "Total $19.00"])
