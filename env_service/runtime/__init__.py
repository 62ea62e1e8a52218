"""Sessions and the device guard, apart from how their messages travel."""
