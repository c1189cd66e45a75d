"""From hourly chances of flight to a consignment's exposure, infestation and cheapest handling."""
