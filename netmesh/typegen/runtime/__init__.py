"""Files that are copied beside generated bindings. They import nothing from netmesh."""
