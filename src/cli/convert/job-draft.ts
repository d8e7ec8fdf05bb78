import { findClosestName, parseSpec } from '../../api/parse-spec';
import { JobSpec, jobSpec } from '../../api/spec';
import type { Property } from '../../sql/properties';
import { InputProblem, MAX_PROBLEMS } from '../input';
import { coerceTypes } from '../manifest/typed-fields';

type Fields = { [name: string]: unknown };

/** Converts one property. `name` is the text that matched the `*` in the rule's key. */
export type Rule = (draft: JobDraft, property: Property, name: string) => void;

/** Rules by lower-case property key, which may contain one `*`. */
export type Rules = Record<string, Rule>;

/** Builds a job's spec and Secret from its properties. */
export class JobDraft {
  readonly secrets: Record<string, string> = {};
  readonly problems: InputProblem[] = [];
  readonly notes: InputProblem[] = [];
  private readonly fields: Fields = Object.create(null);
  /** The property that each field came from, by dotted path. */
  private readonly origins = new Map<string, Property>();

  constructor(readonly name: string, readonly line: number) {}

  get secretName(): string {
    return `${this.name}-credentials`;
  }

  /** Numbers and booleans are passed as strings. */
  set(path: string[], value: unknown, origin?: Property): void {
    if (value === undefined) return;
    const field = ['spec', ...path].join('.');
    const previousOrigin = this.origins.get(field);
    if (origin && previousOrigin)
      return this.rejectProperty(origin, `repeats "${previousOrigin.key}"`);
    if (origin) this.origins.set(field, origin);
    let parent = this.fields;
    for (const name of path.slice(0, -1)) parent = (parent[name] ??= Object.create(null)) as Fields;
    parent[path[path.length - 1]] = value;
  }

  get(path: string[]): unknown {
    return path.reduce((parent: unknown, name) => (parent as Fields)?.[name], this.fields);
  }

  /** An empty value needs no Secret. */
  setSecret(path: string[], key: string, value = '', origin?: Property): void {
    if (value === '') return;
    this.secrets[key] = value;
    this.set(path, { name: this.secretName, key }, origin);
  }

  rejectProperty({ key, line }: Property, cause: string): void {
    this.problems.push({ line, message: `"${key}" ${cause}` });
  }

  addNote(message: string, line = this.line): void {
    this.notes.push({ line, message: `note: ${this.name}: ${message}` });
  }

  applyRules(clause: string, rules: Rules, properties: Property[]): void {
    const patterns = Object.entries(rules).map(([key, rule]) => {
      return {
        rule,
        pattern: new RegExp(`^${key.replaceAll('.', '\\.').replace('*', '(.+)')}$`, 'is'),
      };
    });
    for (const property of properties) {
      const key = property.key.trim();
      const { rule, pattern } = patterns.find(({ pattern }) => pattern.test(key)) ?? {};
      if (rule) {
        rule(this, property, pattern?.exec(key)?.[1] ?? '');
      } else if (this.problems.length < MAX_PROBLEMS) {
        const suggestion = findClosestName(key, Object.keys(rules));
        this.rejectProperty(
          property,
          `is not a property of ${clause}${suggestion ? `; did you mean "${suggestion}"?` : ''}`,
        );
      }
    }
  }

  /** Returns the manifest's fields and, if they are valid, the spec with its defaults. */
  build(): { fields: unknown; spec?: JobSpec } {
    const fields = coerceTypes(jobSpec, this.fields);
    // A misspelled property would be reported again as a missing one.
    if (this.problems.length > 0) return { fields };
    const { spec, problems } = parseSpec(fields);
    for (const { field, message } of problems.slice(0, MAX_PROBLEMS)) {
      const [, origin] =
        [...this.origins].find(([originField]) => `${originField}.`.startsWith(`${field}.`)) ?? [];
      if (origin) this.rejectProperty(origin, `becomes ${field}, which ${message}`);
      else this.problems.push({ line: this.line, message: `${field} ${message}` });
    }
    return { fields, spec };
  }
}
