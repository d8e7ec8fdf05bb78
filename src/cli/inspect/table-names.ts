import { findClosestName } from '../../api/parse-spec';
import type { JobSummary } from './job-store';

/** Throws if any of `tables` is not a source table of `job`. Returns the job's source tables. */
export function checkTableNames(job: JobSummary, tables: string[]): string[] {
  const knownTables = job.tables.map((table) => table.name);
  // A job that has not listed its tables yet validates the names itself.
  const unknownTables =
    knownTables.length > 0 ? tables.filter((table) => !knownTables.includes(table)) : [];
  const problems = unknownTables.map((table) => {
    const suggestion =
      job.tables.find(({ target }) => target === table)?.name ??
      findClosestName(table, knownTables);
    return `Job ${job.name} has no source table ${table}${
      suggestion ? `; did you mean ${suggestion}?` : ''
    }`;
  });
  if (problems.length > 0) throw new Error(problems.join('\n'));
  return knownTables;
}
