<workflow-app xmlns="uri:oozie:workflow:1.0" name="{{PLUGIN_INSTANCE_NAME}}">
  <start to="import"/>
  <action name="import">
    <sqoop xmlns="uri:oozie:sqoop-action:1.0">
      <resource-manager>${resourceManager}</resource-manager>
      <name-node>${nameNode}</name-node>
      <prepare>
        <delete path="${target}"/>
      </prepare>
      <arg>import</arg>
      <arg>--connect</arg>
      <arg>{{connection}}</arg>
      <arg>--query</arg>
      <arg>select * from ({{query}}) source where $CONDITIONS</arg>
      <arg>--target-dir</arg>
      <arg>${target}</arg>
      <arg>--num-mappers</arg>
      <arg>1</arg>
    </sqoop>
    <ok to="end"/>
    <error to="fail"/>
  </action>
  <kill name="fail">
    <message>${wf:errorMessage(wf:lastErrorNode())}</message>
  </kill>
  <end name="end"/>
</workflow-app>
