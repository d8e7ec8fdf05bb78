/** Column names are case-insensitive in Doris and MySQL. */
export const isSameName = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
