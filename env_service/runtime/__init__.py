"""Sessions and the device guard, independent of any transport."""
