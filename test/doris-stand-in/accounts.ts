import { DorisError } from './errors';

export const PRIVILEGES = ['ADMIN', 'GRANT', 'SELECT', 'LOAD', 'ALTER', 'CREATE', 'DROP'] as const;
export type Privilege = typeof PRIVILEGES[number];

/** `*` matches every database or table. */
interface Grant {
  privilege: Privilege;
  database: string;
  table: string;
}

export class Account {
  grants: Grant[] = [];
  readonly computeGroups = new Set<string>();

  constructor(readonly name: string, public password: string) {}

  get identity(): string {
    return `'${this.name}'@'%'`;
  }

  hasPrivilege(privilege: Privilege, database = '*', table = '*'): boolean {
    return this.findMatchingGrants(database, table).some(
      (grant) => grant.privilege === privilege || grant.privilege === 'ADMIN',
    );
  }

  /** A table is visible with any privilege on it, and a database with any privilege within it. */
  canSee(database: string, table?: string): boolean {
    if (table !== undefined) return this.findMatchingGrants(database, table).length > 0;
    return this.grants.some((grant) => grant.database === '*' || grant.database === database);
  }

  canUseComputeGroup(computeGroup: string): boolean {
    return this.hasPrivilege('ADMIN') || this.computeGroups.has(computeGroup);
  }

  requirePrivilege(privilege: Privilege, database?: string, table?: string): void {
    if (this.hasPrivilege(privilege, database, table)) return;
    throw new DorisError(
      `Access denied; you need (at least one of) the (${privilege}) privilege(s) for this operation`,
      1227,
    );
  }

  createCommandDeniedError(command: string, database: string, table: string): DorisError {
    return new DorisError(
      `${command} command denied to user '${this.name}'@'127.0.0.1' for table '${database}: ${table}'`,
      1142,
    );
  }

  createDatabaseDeniedError(database: string): DorisError {
    return new DorisError(`Access denied for user '${this.name}' to database '${database}'`, 1044);
  }

  private findMatchingGrants(database: string, table: string): Grant[] {
    return this.grants.filter(
      (grant) =>
        (grant.database === '*' || grant.database === database) &&
        (grant.table === '*' || grant.table === table),
    );
  }
}
