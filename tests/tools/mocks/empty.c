// A library with none of the symbols that its name promises.

int unrelated;
