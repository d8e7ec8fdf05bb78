/** The version in STACK_VERSION, such as `mysql-8.4`, if it is of this `kind`. */
function getSelectedVersion(kind: 'postgres' | 'mysql'): string | undefined {
  const [selectedKind, version] = process.env.STACK_VERSION?.split('-') ?? [];
  return selectedKind === kind ? version : undefined;
}

/** The versions that `startPostgres` and `startMysql` run, for tests of version-specific features. */
export const POSTGRES_VERSION = Number(getSelectedVersion('postgres') ?? 15);
export const MYSQL_RELEASE = getSelectedVersion('mysql') ?? '8.0.29';
export const MYSQL_VERSION = parseFloat(MYSQL_RELEASE);
