import type { EventEmitter } from 'events';

// RFC 3454, tables C.1.2 and B.1.
const NON_ASCII_SPACE = /[\u00a0\u1680\u2000-\u200b\u202f\u205f\u3000]/g;
const MAPPED_TO_NOTHING =
  /[\u00ad\u1806\u200c\u2060\ufeff]|\u200d|\u034f|[\u180b-\u180d]|[\ufe00-\ufe0f]/g;
/** Control characters, private use and emoji: the common reasons for SASLprep to fail. */
const LIKELY_PROHIBITED = /[\p{C}\u{1f000}-\u{1ffff}]/u;

/** Private parts of pg 8.7.3's client. */
interface DriverClient {
  password: string;
  connection: EventEmitter;
}

/**
 * Lists the SCRAM passwords to try, most likely first. PostgreSQL hashes the result of SASLprep
 * (RFC 4013), or the original if it has a prohibited character. That depends on tables of Unicode
 * 3.2, which Node.js does not have, so the server decides between the two.
 */
export function listScramPasswords(password: string): string[] {
  const mapped = password.replace(NON_ASCII_SPACE, ' ').replace(MAPPED_TO_NOTHING, '');
  const prepared = mapped.normalize('NFKC');
  if (prepared === password || prepared === '') return [password];
  return LIKELY_PROHIBITED.test(mapped) ? [password, prepared] : [prepared, password];
}

/**
 * For `ClientConfig.password`. pg 8.7.3 has no SASLprep, and MD5, LDAP and clear-text
 * authentication need the original, so `scramPassword` replaces it only in a SCRAM exchange.
 */
export function createPasswordProvider(password: string, scramPassword: string): () => string {
  return function (this: DriverClient) {
    this.connection.prependOnceListener('authenticationSASLContinue', () => {
      this.password = scramPassword;
    });
    return password;
  };
}
