import type { SourceColumn } from './table';

interface Format {
  hasTimeZone?: boolean;
  element?: Format;
}

/** True for MySQL's TIMESTAMP, and for PostgreSQL's timestamptz and arrays of it. */
export function isInstantColumn({ detail }: SourceColumn): boolean {
  const { family, format } = detail as { family?: string; format?: Format };
  return family === 'timestamp' || (format?.element ?? format)?.hasTimeZone === true;
}
