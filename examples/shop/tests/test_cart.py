import unittest

from shop.cart import total


class Total(unittest.TestCase):
    def test_adds_price_times_quantity(self):
        self.assertEqual(total([(350, 2), (1200, 1)]), 1900)

    def test_an_empty_cart_is_free(self):
        self.assertEqual(total([]), 0)

    def test_nothing_is_negative(self):
        for line in [(-1, 1), (1, -1)]:
            with self.assertRaises(ValueError):
                total([line])
