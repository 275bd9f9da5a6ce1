"""All that exists only to open files that earlier versions wrote."""
