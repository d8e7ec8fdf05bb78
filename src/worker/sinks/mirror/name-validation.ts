import { formatExclusionHint, TableSelection } from '../../../cdc/selection';
import type { TableMapping } from '../../../cdc/table';
import type { Problem } from '../../../common/errors';
import { isSameName } from '../../../common/same-name';
import type { Capabilities } from '../../../doris/capabilities';
import { quoteName, validateName } from '../../../doris/names';
import type { DorisTable } from '../../../doris/tables';

/** Returns the first name in `mapping` that Doris rejects. Skips the names that `existing` has. */
export function validateNames(
  capabilities: Capabilities,
  spec: TableSelection,
  { source, target, columns }: TableMapping,
  existing?: DorisTable,
): Problem | undefined {
  const field = `tables.${source.name}`;
  const checks: [cause: string | undefined, fixHint: string][] = existing
    ? []
    : [
        [validateName(capabilities, 'database', target.database), 'Change target.database'],
        [validateName(capabilities, 'table', target.table), `Set ${field}.targetTable`],
      ];
  const seen = new Set<string>();
  for (const { name, isKey } of columns) {
    const isDuplicate = seen.size === seen.add(name.toLowerCase()).size;
    if (!isDuplicate && existing?.columns.some((column) => isSameName(column.name, name))) continue;
    const cause = isDuplicate
      ? `Doris column names are case-insensitive, so ${quoteName(name)} is a duplicate column`
      : validateName(capabilities, 'column', name);
    const alternative = isKey
      ? formatExclusionHint(spec, source.name)
      : `list it in ${field}.excludeColumns`;
    checks.push([cause, `Rename the column, or ${alternative}`]);
  }
  const failedCheck = checks.find(([cause]) => cause !== undefined);
  return failedCheck && { reason: 'UnusableName', message: `${failedCheck.join('. ')}.` };
}
