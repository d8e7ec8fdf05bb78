import { StallError } from '../../common/errors';
import type { ConnectionOptions } from './connection-options';

/** Returns the MySQL error number of a `Connection` error, including a `StallError`. */
export function getErrorNumber(error: unknown): number | undefined {
  const { errno } = error as { errno?: unknown };
  return typeof errno === 'number' && errno > 0 ? errno : undefined;
}

/** Parses an ERR packet, whose first byte is 0xff. */
export function parseErrorPacket(bytes: Buffer, start: number, end: number): Error {
  const message = bytes.toString('utf8', start + 3, end).replace(/^#\w{5}/, '');
  return Object.assign(new Error(message), { errno: bytes.readUInt16LE(start + 1) });
}

/** Converts an error that requires user action into a `StallError` that describes the fix. */
export function classifyError(error: Error, options: ConnectionOptions): Error {
  const errno = getErrorNumber(error);
  const [reason, fix] =
    diagnoseErrorCode(errno ?? (error as { code?: string }).code, options) ?? [];
  if (reason === undefined) return error;
  const cause = error.message.replace(/\.?( See TODO.*)?$/, '');
  return Object.assign(new StallError(reason, `MySQL: ${cause}. ${fix}`), { errno });
}

function diagnoseErrorCode(
  code: number | string | undefined,
  { user, database }: ConnectionOptions,
): [reason: string, fix: string] | undefined {
  switch (code) {
    case 1045: // ER_ACCESS_DENIED_ERROR
    case 1698: // ER_ACCESS_DENIED_NO_PASSWORD_ERROR
      return [
        'SourceAuthenticationFailed',
        'Check source.mysql.user and its password, and set sslMode if the account requires TLS.',
      ];
    case 1130: // ER_HOST_NOT_PRIVILEGED
      return [
        'SourceAuthenticationFailed',
        `Allow user ${user} to connect from the worker's address.`,
      ];
    case 1820: // ER_MUST_CHANGE_PASSWORD
    case 1862: // ER_MUST_CHANGE_PASSWORD_LOGIN
      return [
        'SourceAuthenticationFailed',
        `Set a new password for user ${user}, and update the Secret.`,
      ];
    case 3118: // ER_ACCOUNT_HAS_BEEN_LOCKED
    case 4151: // The same, in MariaDB
      return ['SourceAuthenticationFailed', `Run ALTER USER … ACCOUNT UNLOCK for user ${user}.`];
    case 1251: // ER_NOT_SUPPORTED_AUTH_MODE
    case 'AUTH_SWITCH_PLUGIN_ERROR':
      // MySQL requests a random authentication plugin for an unknown user.
      return [
        'SourceAuthenticationFailed',
        `Check that user ${user} exists, and identify it with caching_sha2_password or mysql_native_password.`,
      ];
    case 1044: // ER_DBACCESS_DENIED_ERROR, also for a database that does not exist
    case 1142: // ER_TABLEACCESS_DENIED_ERROR
    case 1143: // ER_COLUMNACCESS_DENIED_ERROR
      return [
        'SourcePrivilegeMissing',
        `Check the name of database ${database}, and grant SELECT on it to user ${user}.`,
      ];
    case 1227: // ER_SPECIFIC_ACCESS_DENIED_ERROR
      return [
        'SourcePrivilegeMissing',
        `Grant REPLICATION SLAVE and REPLICATION CLIENT on *.* to user ${user}.`,
      ];
    case 1049: // ER_BAD_DB_ERROR
      return ['SourceDatabaseMissing', 'Create it, or correct source.mysql.database.'];
    case 3159: // ER_SECURE_TRANSPORT_REQUIRED
      return ['SourceTlsFailed', 'Set source.mysql.sslMode to require, verify-ca or verify-full.'];
    case 'HANDSHAKE_NO_SSL_SUPPORT':
      return ['SourceTlsFailed', 'Enable TLS on the server, or set sslMode to disable.'];
    case 'CERTIFICATE_REJECTED':
      return [
        'SourceTlsFailed',
        "Set sslRootcert to the CA of the server's certificate. For verify-full, the host in jdbcUrl must match a name in the certificate.",
      ];
    default:
      return undefined;
  }
}
