const secrets = new Set<string>();

/** Registers `value` for removal by all later calls of `redactSecrets`. */
export function registerSecret(value: string): void {
  if (value === '') return;
  secrets.add(value);
  secrets.add(encodeURIComponent(value));
  secrets.add(JSON.stringify(value).slice(1, -1));
}

/** Replaces registered secrets and the credentials in URLs with `***`. */
export function redactSecrets(text: string): string {
  let redacted = text.replace(/(?<=:\/\/)[^\s/:]*:[^\s/]*@/g, '***@');
  // Longest first, or a secret that contains another would be only partly redacted.
  const sortedSecrets = [...secrets].sort((a, b) => b.length - a.length);
  for (const secret of sortedSecrets) redacted = redacted.split(secret).join('***');
  return redacted;
}
