import { Account, Privilege, PRIVILEGES } from '../accounts';
import { DorisError, createNotModelledError } from '../errors';
import type { Session, StatementHandler } from './session';
import type { Tokens } from './tokens';

function parseUserName(tokens: Tokens): string {
  const name = tokens.readNameOrString();
  if (tokens.accept('@') && tokens.readNameOrString() !== '%')
    throw createNotModelledError('users of particular hosts');
  return name;
}

function parseExistingAccount(tokens: Tokens, { cluster }: Session): Account {
  const name = parseUserName(tokens);
  const account = cluster.accounts.get(name);
  if (!account) throw new DorisError(`user '${name}'@'%' does not exist`);
  return account;
}

function readPassword(tokens: Tokens, { version }: Session['cluster']): string {
  return version.isAtLeast('4.0') ? tokens.readRawString() : tokens.readString();
}

export const createUser: StatementHandler = (tokens, { account, cluster }) => {
  const ifNotExists = tokens.accept('IF NOT EXISTS');
  const name = parseUserName(tokens);
  const password = tokens.accept('IDENTIFIED BY') ? readPassword(tokens, cluster) : '';
  tokens.expectEnd();
  account.requirePrivilege('GRANT');
  if (!cluster.accounts.has(name)) cluster.accounts.set(name, new Account(name, password));
  else if (!ifNotExists) throw new DorisError(`User '${name}'@'%' already exist`);
};

export const dropUser: StatementHandler = (tokens, { account, cluster }) => {
  const ifExists = tokens.accept('IF EXISTS');
  const name = parseUserName(tokens);
  tokens.expectEnd();
  account.requirePrivilege('GRANT');
  if (!cluster.accounts.delete(name) && !ifExists)
    throw new DorisError(`User '${name}'@'%' does not exist`);
};

export const alterUser: StatementHandler = (tokens, session) => {
  const target = parseExistingAccount(tokens, session);
  tokens.expect('IDENTIFIED BY');
  const password = readPassword(tokens, session.cluster);
  tokens.expectEnd();
  session.account.requirePrivilege('GRANT');
  target.password = password;
};

export const setPassword: StatementHandler = (tokens, session) => {
  const target = tokens.accept('FOR') ? parseExistingAccount(tokens, session) : session.account;
  tokens.expect('= PASSWORD');
  const password = tokens.readParenthesized(() => tokens.readString());
  tokens.expectEnd();
  if (target !== session.account) session.account.requirePrivilege('GRANT');
  target.password = password;
};

function changeGrants(tokens: Tokens, session: Session, isGrant: boolean): void {
  const parseGrantee = () => {
    tokens.expect(isGrant ? 'TO' : 'FROM');
    const account = parseExistingAccount(tokens, session);
    tokens.expectEnd();
    session.account.requirePrivilege('GRANT');
    return account;
  };
  if (
    session.cluster.version.cloud &&
    tokens.accept('USAGE_PRIV ON COMPUTE GROUP', 'USAGE_PRIV ON CLUSTER')
  ) {
    const group = tokens.readNameOrString();
    parseGrantee().computeGroups[isGrant ? 'add' : 'delete'](group);
    return;
  }
  const privileges = tokens.accept('ALL')
    ? PRIVILEGES.slice(2)
    : tokens.readList(
        () => tokens.expect(...PRIVILEGES.map((name) => `${name}_PRIV`)).slice(0, -5) as Privilege,
      );
  tokens.expect('ON');
  const path = tokens.readList(() => tokens.accept('*') ?? tokens.readName(), '.');
  const [database, table = '*'] = path.length === 3 ? path.slice(1) : path;
  if (privileges.includes('ADMIN') && database !== '*')
    throw new DorisError('ADMIN_PRIV can only be granted on *.*.*');
  const account = parseGrantee();
  account.grants = account.grants.filter(
    (existing) =>
      !(
        existing.database === database &&
        existing.table === table &&
        privileges.includes(existing.privilege)
      ),
  );
  if (isGrant)
    account.grants.push(...privileges.map((privilege) => ({ privilege, database, table })));
}

export const grantPrivileges: StatementHandler = (tokens, session) =>
  changeGrants(tokens, session, true);
export const revokePrivileges: StatementHandler = (tokens, session) =>
  changeGrants(tokens, session, false);
