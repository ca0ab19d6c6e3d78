<coordinator-app xmlns="uri:oozie:coordinator:0.4" name="{{PLUGIN_INSTANCE_NAME}}" frequency="${coord:days(1)}"
                 start="2024-01-01T02:30Z" end="{{FAR_FUTURE_GMT_DATETIME}}" timezone="UTC">
  <controls>
    <execution>LAST_ONLY</execution>
  </controls>
  <datasets>
    <dataset name="imported" frequency="${coord:days(1)}" initial-instance="2024-01-01T02:30Z" timezone="UTC">
      <uri-template>{{output}}/${YEAR}-${MONTH}-${DAY}</uri-template>
    </dataset>
  </datasets>
  <output-events>
    <data-out name="today" dataset="imported">
      <instance>${coord:current(0)}</instance>
    </data-out>
  </output-events>
  <action>
    <workflow>
      <app-path>${nameNode}{{CURRENT_PATH}}/workflow.xml</app-path>
      <configuration>
        <property>
          <name>target</name>
          <value>${coord:dataOut('today')}</value>
        </property>
      </configuration>
    </workflow>
  </action>
</coordinator-app>
