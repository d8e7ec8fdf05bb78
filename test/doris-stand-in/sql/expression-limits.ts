import { DorisError } from '../errors';
import type { Version } from '../version';

/** The frontend's `expr_children_limit` and the backend's `max_depth_of_expr_tree`. */
const MAX_CHILDREN = 10_000;
const MAX_BACKEND_DEPTH = 600;

interface ExpressionNode {
  isDisjunction: boolean;
  children: ExpressionNode[];
  leafCount: number;
  depth: number;
}

/** Measures an expression tree while it is parsed, and rejects one that exceeds Doris's limits. */
export class ExpressionLimits {
  private siblings: ExpressionNode[] | undefined;

  constructor(private readonly version: Version) {}

  /** Runs `parse` as one node. The nodes that it parses are the children. */
  measureNode(parse: () => string, isDisjunction = false): string {
    const children: ExpressionNode[] = [];
    const sql = this.collectChildren(children, parse);
    const node = children.length === 1 ? children[0] : this.createNode(children, isDisjunction);
    this.siblings?.push(node);
    return sql;
  }

  /** The expressions of a subquery are separate trees. */
  measureSubquery(parse: () => string): string {
    return this.collectChildren(undefined, parse);
  }

  private collectChildren(children: ExpressionNode[] | undefined, parse: () => string): string {
    const { siblings } = this;
    this.siblings = children;
    try {
      return parse();
    } finally {
      this.siblings = siblings;
    }
  }

  private createNode(operands: ExpressionNode[], isDisjunction: boolean): ExpressionNode {
    const { version } = this;
    // The optimizer flattens nested disjunctions, regardless of parentheses.
    const children = isDisjunction
      ? operands.flatMap((operand) => (operand.isDisjunction ? operand.children : operand))
      : operands;
    const leafCount = children.reduce((sum, child) => sum + child.leafCount, 0) || 1;
    // It rebuilds them as a left-deep tree before 4.0, and as a balanced tree from then on.
    const disjunctionDepth = version.isAtLeast('4.0')
      ? Math.ceil(Math.log2(children.length))
      : children.length - 1;
    const childDepth = children.reduce((max, child) => Math.max(max, child.depth), 0);
    const depth = childDepth + (isDisjunction ? disjunctionDepth : 1);

    // The newer planner counts the leaves of the whole tree. 2.0 then falls back to the older one.
    if (version.isAtLeast('2.1') && leafCount > MAX_CHILDREN) {
      throw new DorisError(
        `Exceeded the maximum children of an expression tree (${MAX_CHILDREN}).`,
      );
    }
    if (!isDisjunction && children.length > MAX_CHILDREN) {
      throw new DorisError(`Exceeded the maximum number of child expressions (${MAX_CHILDREN}).`);
    }
    if (version.isAtLeast('1.2') && depth > MAX_BACKEND_DEPTH) {
      throw new DorisError(
        `[EXCEEDED_LIMIT]The depth of the expression tree is too big, make it less than ${MAX_BACKEND_DEPTH}`,
      );
    }
    return { isDisjunction, children, leafCount, depth };
  }
}
