import { DatabaseError } from 'pg';
import { StallError } from '../../common/errors';
import type { SourceTableId } from '../../common/table-id';

export const NO_TLS_MESSAGE = 'The server does not support SSL connections';

const UNTRUSTED_CERTIFICATE = /CERT|^UNABLE_TO_VERIFY_LEAF_SIGNATURE$/;

/** An invalid byte sequence, and a character without an equivalent in UTF-8. */
const INVALID_TEXT_SQL_STATES = ['22021', '22P05'];

/** The reason and fix for each non-retryable server error, by SQLSTATE. */
const STALLS_BY_SQL_STATE: Record<string, readonly [string, string] | undefined> = {
  '28P01': ['SourceAuthenticationFailed', 'Correct user, or the Secret in passwordSecretRef.'],
  '28000': [
    'SourceAuthenticationFailed',
    'Check user and sslMode, and that pg_hba.conf allows this user to connect from the worker.',
  ],
  '3D000': ['SourceDatabaseMissing', 'Correct database, or create it.'],
  '42501': ['SourcePrivilegeMissing', 'Run `streamingjob check` to list the required grants.'],
  '53400': ['SourceMisconfigured', 'Raise max_replication_slots, or drop a slot that is unused.'],
};

export function getSqlState(error: unknown): string | undefined {
  return error instanceof DatabaseError ? error.code : undefined;
}

/**
 * Returns a `StallError` if `error` needs user action, and otherwise `error` itself. Pass `table` if
 * the failed statement read only that table.
 */
export function classifyPostgresError(error: unknown, table?: SourceTableId): unknown {
  if (!(error instanceof Error)) return error;
  const createStallError = (reason: string, fix: string) =>
    new StallError(reason, `PostgreSQL: ${error.message}. ${fix}`, table);
  const knownStall = STALLS_BY_SQL_STATE[getSqlState(error) ?? ''];
  if (knownStall) return createStallError(...knownStall);
  if (INVALID_TEXT_SQL_STATES.includes(getSqlState(error) ?? '')) {
    return createStallError(
      'InvalidSourceText',
      table
        ? `Correct that text in table ${table.name}, then resync the table.`
        : 'Correct that text. If it is in a row, resync all tables: the server cannot send the WAL past that change.',
    );
  }
  if (getSqlState(error) === '22023' && error.message.includes('"TimeZone"')) {
    return createStallError(
      'InvalidSpec',
      'Set timezone in jdbcUrl to a name from pg_timezone_names.',
    );
  }
  if (error.message === NO_TLS_MESSAGE) {
    return createStallError(
      'SourceTlsFailed',
      'Enable ssl on the server, or set sslMode to disable.',
    );
  }
  if (UNTRUSTED_CERTIFICATE.test((error as NodeJS.ErrnoException).code ?? '')) {
    return createStallError(
      'SourceTlsFailed',
      "Set sslRootcert to the server's CA, and use a host in jdbcUrl that matches its certificate.",
    );
  }
  return error;
}
