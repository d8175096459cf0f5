"""Tasks, their Deliveries, and the evidence that proves them."""
