import unittest

from shop.money import show


class Show(unittest.TestCase):
    def test_groups_thousands(self):
        self.assertEqual(show(123456), "$1,234.56")

    def test_pads_cents(self):
        self.assertEqual(show(5), "$0.05")

    def test_the_sign_comes_first(self):
        self.assertEqual(show(-250), "-$2.50")
