import { unescape } from 'querystring';

export interface JdbcUrl {
  scheme: string;
  /** In failover order. */
  hosts: { host: string; port?: number }[];
  database?: string;
  /** Names are in lower case. */
  parameters: Map<string, string>;
  /** The parameters as written, including repeated names. */
  pairs: [name: string, value: string][];
}

const JDBC_URL = /^(?:jdbc:)?([a-z]+)(?::[a-z]+)?:\/\/([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/is;
const HOST = /^(?:\[([0-9a-f:.]+)\]|([^\s:@[\]()=]+))(?::(\d{1,5}))?$/i;

/** Returns `undefined` unless `text` matches `jdbc:scheme://host[:port][,…][/database][?…]`. */
export function parseJdbcUrl(text: string): JdbcUrl | undefined {
  const [, scheme, authority, path, query = ''] = JDBC_URL.exec(text.trim()) ?? [];
  if (scheme === undefined) return undefined;
  const hosts: JdbcUrl['hosts'] = [];
  for (const address of authority.split(',')) {
    const [, ipv6, name, port] = HOST.exec(address.trim()) ?? [];
    if ((ipv6 ?? name) === undefined || Number(port) > 65_535) return undefined;
    hosts.push({ host: ipv6 ?? name, port: port === undefined ? undefined : Number(port) });
  }
  // Users write `serverTimezone=GMT+8` unescaped, and copy `&amp;` from XML files.
  const pairs = new URLSearchParams(query.replaceAll('&amp;', '&').replaceAll('+', '%2B'));
  return {
    scheme: scheme.toLowerCase(),
    hosts,
    database: path ? unescape(path.replaceAll('+', ' ')) : undefined,
    parameters: new Map([...pairs].map(([key, value]) => [key.toLowerCase(), value])),
    pairs: [...pairs],
  };
}
