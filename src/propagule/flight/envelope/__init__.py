"""The upper envelope of catch against each variable, and the daily and seasonal patterns of catch and weather."""
