"""Tables from any library or file, behind one small interface. PyArrow is the door."""
