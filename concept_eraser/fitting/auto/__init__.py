"""The default methods, which check each fit and try to mend a poor one."""
