<!DOCTYPE qgis [
  <!ENTITY here "status IS NOT 'rejected' AND presence IS NOT 'missing'">
  <!ENTITY edge '<prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/>'>
]>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="1">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Read" filter="reading IN ('ok', 'corrected') AND &here;" scalemaxdenom="150"/>
      <rule symbol="1" label="Partly read or unreadable" filter="coalesce(reading, '') NOT IN ('ok', 'corrected') AND &here;" scalemaxdenom="150"/>
      <rule symbol="2" label="No longer found" filter="presence = 'missing' AND status IS NOT 'rejected'" scalemaxdenom="150"/>
      <rule symbol="3" label="To review" filter="status = 'review'" scalemaxdenom="150"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="2"/><prop k="color" v="#222222"/>&edge;</layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="diamond"/><prop k="size" v="2"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.25"/></layer></symbol>
      <symbol name="2" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="cross2"/><prop k="size" v="2"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#cc3311"/><prop k="outline_width" v="0.6"/></layer></symbol>
      <symbol name="3" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="circle"/><prop k="size" v="4"/><prop k="color" v="238,51,119,40"/><prop k="outline_color" v="#ee3377"/><prop k="outline_width" v="0.35"/></layer></symbol>
    </symbols>
  </renderer-v2>
  <labeling type="rule-based">
    <rules>
      <rule scalemaxdenom="60" filter="&here;">
        <settings>
          <text-style fieldName="text" isExpression="1" fontSize="8.5" textColor="#222222" textOpacity="1" multilineHeight="1" fontWeight="50">
            <text-buffer bufferDraw="1" bufferSize="0.7" bufferSizeUnits="MM" bufferColor="#ffffff" bufferOpacity="0.9" bufferJoinStyle="128"/>
          </text-style>
          <placement placement="0" dist="2.5" priority="4" distUnits="MM"/>
          <rendering drawLabels="1" obstacle="1"/>
        </settings>
      </rule>
    </rules>
  </labeling>
</qgis>
