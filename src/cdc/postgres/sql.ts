export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}

export function formatQualifiedName(schema: string, name: string): string {
  return `${quoteName(schema)}.${quoteName(name)}`;
}

/** Relies on `standard_conforming_strings`, which `formatSessionOptions` enables. */
export function quoteText(text: string): string {
  return `'${text.replaceAll("'", "''")}'`;
}
