import { isMap, isNode, isScalar, isSeq, LineCounter } from 'yaml';
import { InputError } from '../input';
import { readYaml } from './yaml';

/** One Kubernetes object of a file. Every scalar in it is a string or null. */
export interface ManifestDocument {
  /** In lower case. */
  kind: string;
  name: unknown;
  namespace: unknown;
  value: unknown;
  /** Returns the line of `field`, such as `spec.target.url`, or else of its nearest ancestor. */
  getFieldLine(field: string): number;
}

interface Envelope {
  kind?: unknown;
  items?: unknown;
  metadata?: { name?: unknown; namespace?: unknown };
}

/** Parses the objects of a YAML or JSON file, including the items of a List. */
export function parseDocuments(file: string, text: string): ManifestDocument[] {
  const lineCounter = new LineCounter();
  const getLineAtOffset = (offset = 0) => lineCounter.linePos(offset).line;
  return readYaml(file, text, lineCounter).flatMap(({ contents, value }): ManifestDocument[] => {
    const getFieldLine = (field: string) => getLineAtOffset(findFieldOffset(contents, field));
    const toDocument = (value: Envelope | null, prefix: string): ManifestDocument => {
      if (typeof value?.kind === 'string') {
        const { name, namespace } = value.metadata ?? {};
        const kind = value.kind.toLowerCase();
        return {
          kind,
          name,
          namespace,
          value,
          getFieldLine: (field) => getFieldLine(prefix + field),
        };
      }
      const message = 'expected a Kubernetes object, with apiVersion and kind';
      throw new InputError(file, [{ line: getFieldLine(prefix), message }]);
    };
    if (!value) return [];
    const { kind, items } = value as Envelope;
    if (kind !== 'List' || !Array.isArray(items)) return [toDocument(value as Envelope, '')];
    return items.map((item: Envelope, index: number) => toDocument(item, `items.${index}.`));
  });
}

function findFieldOffset(node: unknown, field: string, keyNode = node): number | undefined {
  const children: [name: unknown, label: unknown, value: unknown][] = isMap(node)
    ? node.items.map(({ key, value }) => [isScalar(key) && key.value, key, value])
    : (isSeq(node) ? node.items : []).map((item, index) => [index, item, item]);
  // A key may itself contain dots.
  const child = children.find(([name]) => `${field}.`.startsWith(`${name}.`));
  if (child) return findFieldOffset(child[2], field.slice(`${child[0]}.`.length), child[1]);
  return isNode(keyNode) ? keyNode.range?.[0] : undefined;
}
