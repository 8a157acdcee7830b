import { CfnAccessEntry } from 'aws-cdk-lib/aws-eks';
import { CfnInstanceProfile, ManagedPolicy, PolicyDocument, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { RemovalPolicy, Stack, Token } from 'aws-cdk-lib/core';
import { Construct } from 'constructs';
import type { NodeAccess } from '../functions/contracts/installation.ts';
import { TAG } from '../shared/model/names.ts';
import { allow } from './allow.ts';
import { nodeRoleName, shortHash } from './names.ts';
import type { NodeAutoscalerProps } from './props.ts';

/** A node needs these to join the cluster, give pods addresses and pull images. */
const NODE_POLICIES = ['AmazonEKSWorkerNodePolicy', 'AmazonEKS_CNI_Policy', 'AmazonEC2ContainerRegistryPullOnly'];

/** Nodes outlive the stack, and would drop out of the cluster without their role, profile or access entry. */
const OUTLIVE_STACK = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE;

interface NodeRole {
  roleName: string;
  roleArn: string;
}

/** What nodes run as: roles, their instance profiles and their access to the cluster. */
export class NodeIdentity extends Construct {
  /** The name of the stack's own node role, or of the one in `nodeRoleName`. */
  readonly roleName: string;
  readonly instanceProfileName: string;
  /** Every role that nodes may be launched with. */
  readonly roles: NodeRole[];
  /** The installer creates these access entries, since CloudFormation fails on a role that already has one. */
  readonly access: NodeAccess[];

  constructor(scope: Construct, props: NodeAutoscalerProps) {
    super(scope, 'Node');
    const { nodeRoleName: given, extraNodeRoleNames = [], windowsNodeRoleNames = [], instanceProfiles = {} } = props;
    const named = withoutRepeats([...(given ? [given] : []), ...extraNodeRoleNames, ...windowsNodeRoleNames]);
    const existing = withoutRepeats([...named, ...Object.values(instanceProfiles)]);
    const windows = withoutRepeats(windowsNodeRoleNames);

    const main = given ? this.existingRole(given) : this.newRole(props.clusterName);
    const profiles = named.map((name) => {
      // The ID comes from the role's name, so that reordering the list cannot change the role of running nodes.
      const id = `Profile${shortHash(JSON.stringify(Stack.of(this).resolve(name)))}`;
      return this.profileFor(id, this.existingRole(name));
    });
    this.roleName = main.roleName;
    this.instanceProfileName = (given && profiles[0]) || this.profileFor('Profile', main);
    this.roles = [...(given ? [] : [main]), ...existing.map((name) => this.existingRole(name))];
    this.access = (props.createNodeAccessEntry === false ? [] : existing).map((name) => ({
      RoleArn: this.existingRole(name).roleArn,
      Type: windows.includes(name) ? 'EC2_WINDOWS' : 'EC2_LINUX',
    }));
  }

  private profileFor(id: string, { roleName }: NodeRole): string {
    const profile = new CfnInstanceProfile(this, id, { roles: [roleName] });
    profile.applyRemovalPolicy(OUTLIVE_STACK);
    return profile.ref;
  }

  private newRole(clusterName: string): Role {
    // AWS's CNI policy covers IPv4 only.
    const interfaces = Stack.of(this).formatArn({ service: 'ec2', resource: 'network-interface', resourceName: '*' });
    const owned = { StringEquals: { [`aws:ResourceTag/${TAG.cluster(clusterName)}`]: 'owned' } };
    const role = new Role(this, 'Role', {
      roleName: nodeRoleName(clusterName),
      description: `Nodes that Dovetail launches for ${clusterName}`,
      assumedBy: new ServicePrincipal('ec2.amazonaws.com'),
      managedPolicies: NODE_POLICIES.map((name) => ManagedPolicy.fromAwsManagedPolicyName(name)),
      inlinePolicies: {
        Ipv6: new PolicyDocument({ statements: [allow(['ec2:AssignIpv6Addresses'], [interfaces], owned)] }),
      },
    });
    role.applyRemovalPolicy(OUTLIVE_STACK);
    const entry = new CfnAccessEntry(this, 'Access', { clusterName, principalArn: role.roleArn, type: 'EC2_LINUX' });
    entry.applyRemovalPolicy(OUTLIVE_STACK);
    return role;
  }

  /** A role's ARN includes its path; an instance profile takes the name alone. */
  private existingRole(pathAndName: string): NodeRole {
    const resourceName = pathAndName.replace(/^\//, '');
    return {
      roleName: Token.isUnresolved(resourceName) ? resourceName : resourceName.replace(/^.*\//, ''),
      roleArn: Stack.of(this).formatArn({ service: 'iam', region: '', resource: 'role', resourceName }),
    };
  }
}

function withoutRepeats(names: readonly string[]): string[] {
  return [...new Set(names.map((name) => name.replace(/^\//, '')))];
}
