<!DOCTYPE qgis [
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Conflict" filter="result = 'conflict'"/>
      <rule symbol="1" label="Displaced" filter="result = 'displaced'"/>
      <rule symbol="2" label="Only in the register" filter="result = 'only_in_register'"/>
      <rule symbol="3" label="Only in the survey" filter="result = 'only_in_survey'"/>
      <rule symbol="4" label="Not surveyed" filter="result = 'not_surveyed'"/>
      <rule symbol="5" label="Matched" filter="result = 'matched'" scalemaxdenom="5000"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="3"><prop k="name" v="diamond"/><prop k="size" v="4"/><prop k="color" v="#cc3311"/>&edge;</layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="2"><prop k="name" v="circle"/><prop k="size" v="3.2"/><prop k="color" v="#ee7733"/>&edge;</layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="2"><prop k="name" v="cross_fill"/><prop k="size" v="4.2"/><prop k="color" v="#882255"/><prop k="angle" v="45"/>&edge;</layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="2"><prop k="name" v="cross_fill"/><prop k="size" v="4"/><prop k="color" v="#0077bb"/>&edge;</layer></symbol>
      <symbol name="4" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="square"/><prop k="size" v="2.2"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.25"/></layer></symbol>
      <symbol name="5" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="circle"/><prop k="size" v="1.8"/><prop k="color" v="#009988"/>&edge;</layer></symbol>
    </symbols>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="2500" filter="result = 'conflict'">
        <settings>
          <text-style fieldName="concat(field, ': ', register_value, ' → ', survey_value)" isExpression="1" fontSize="8.5" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="0" dist="2.5" priority="4" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
