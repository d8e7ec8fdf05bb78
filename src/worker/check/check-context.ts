import type { Credentials } from '../../api/credentials';
import type { Doris } from '../../doris/doris';
import type { OwnershipContext } from '../ownership/table-ownership';
import type { JobStatement } from '../statements/job-statement';
import type { Findings } from './findings';

/** The state shared by the steps of the `check` command. */
export interface CheckContext extends OwnershipContext {
  credentials: Credentials;
  findings: Findings;
  /** Undefined if `spec.sql` is absent or invalid. */
  statement: JobStatement | undefined;
  /** Undefined if the connection to Doris failed. */
  doris: Doris | undefined;
}
